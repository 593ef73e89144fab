"""Let a job use a login without seeing it. A relay outside its sandbox does the part that takes the login."""
