"""Give a site a history: signed copies of a real receipt, with other dates, locks or verdicts."""

from datetime import UTC, datetime, timedelta

from guard.config.file import load_config
from guard.receipts.store import Store


def copy_latest(site, days_ago, job="job", of=None, **changes):
    store = Store(load_config(site.top / "guard.toml"), job)
    original, created = of or store.latest()[1], datetime.now(UTC) - timedelta(days=days_ago)
    changes = {"created": created, "expires": created + timedelta(days=7)} | changes
    return store.add(lambda sequence: original.model_copy(update=changes | {"sequence": sequence}))[0]
