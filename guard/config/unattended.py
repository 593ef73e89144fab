"""The keys of guard.toml that concern running unattended."""

from guard.config.table import Table


class UnattendedJob(Table):
    pass


class UnattendedFile(Table):
    pass
