"""The watcher's and the gate's own lines, on standard error."""

import logging

from guard.text import plain


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


def log_to_stderr(prefix: str, level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain(f"{prefix} %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("guard.watch")
    logger.addHandler(handler)
    logger.setLevel(level)
    # Otherwise Python prints the SDKs' warnings, which quote addresses that are secrets.
    logging.getLogger().addHandler(logging.NullHandler())
