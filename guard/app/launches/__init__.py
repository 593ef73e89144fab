"""The crontab lines and launch agents that start jobs."""
