"""OpenClaw's state database: read its jobs and exec approvals, and write a copy that holds only those."""

import contextlib
import json
import os
from dataclasses import dataclass, field
from typing import Any

from guard.errors import InputError
from guard.harnesses.documents import dig, digest, table
from guard.harnesses.history_files import database, loaded

FILE = "state/openclaw.sqlite"
_VERSIONS = "SELECT meta_key, role, schema_version, app_version FROM schema_meta"


@dataclass
class Store:
    jobs: list[dict[str, Any]] = field(default_factory=list)
    approvals: dict[str, Any] = field(default_factory=dict)
    standing_grants: list[tuple[str, str]] = field(default_factory=list)
    """A job's id, and a digest of the command that it was always allowed."""
    variables: list[str] = field(default_factory=list)
    """The names of the stored values that every command gets."""
    plugins: list[str] = field(default_factory=list)
    """Those that were installed besides its own."""
    schema: list[str] = field(default_factory=list)
    versions: list[tuple[Any, ...]] = field(default_factory=list)

    @property
    def operators_jobs(self) -> list[dict[str, Any]]:
        """The gateway declares some jobs of its own."""
        return [job for job in self.jobs if not job.get("declarationKey")]


def read_store(root: str) -> Store:
    path, unread = f"{root}/{FILE}", list[str]()
    query = database(path, unread)
    parts = query("SELECT name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_%' ORDER BY rowid")

    def rows(name: str, columns: str, where: str = "1") -> list[tuple[Any, ...]]:
        return query(f"SELECT {columns} FROM {name} WHERE {where}") if name in dict(parts) else []

    def tables(texts: list[tuple[Any, ...]]) -> list[dict[str, Any]]:
        found = [loaded(text) for (text,) in texts]
        unread.extend(path for each in found if not isinstance(each, dict))
        return found

    grants = rows(
        "operator_approval_standing_grants", "cron_job_id, operation_binding", "revoked_at_ms IS NULL"
    )
    stored = rows("secret_store_entries", "name", "kind = 'env' AND deleted_at_ms IS NULL")
    indexes = tables(rows("config_machine_state", "value_json", "state_key = 'plugins.installedIndex'"))
    store = Store(
        jobs=tables(rows("cron_jobs", "job_json")),
        approvals=next(iter(tables(rows("exec_approvals_config", "raw_json"))), {}),
        standing_grants=[(job, digest(binding)) for job, binding in grants],
        variables=sorted(name for (name,) in stored),
        plugins=[name for each in indexes for name in table(each, "index", "installRecords")],
        schema=[sql for _, sql in parts if sql],
        versions=[*query("PRAGMA user_version"), *(query(_VERSIONS) if parts else [])],
    )
    if unread or (os.path.lexists(path) and not parts):
        raise InputError(
            f"{path}: its jobs and approvals could not be read. Let the guard's user read this file, "
            "with its -wal and -shm files, or run: openclaw doctor"
        )
    return store


def run_state(root: str, job_id: str, key: str) -> Any:
    """From the scheduler's bookkeeping for one job."""
    rows = database(f"{root}/{FILE}", [])("SELECT job_id, state_json FROM cron_jobs")
    return next((dig(loaded(state), key) for name, state in rows if name == job_id), None)


def written(store: Store, root: str, jobs: list[dict[str, Any]], approvals: dict[str, Any]) -> bytes:
    """A database with the live one's tables, and none of its sessions, logins or secrets."""
    import sqlite3

    (version,), *versions = store.versions
    try:
        with contextlib.closing(sqlite3.connect(":memory:")) as db:
            db.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY * (action == sqlite3.SQLITE_ATTACH))
            for statement in store.schema:
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {int(version)}")
            db.executemany("INSERT INTO schema_meta VALUES (?, ?, ?, NULL, ?, 0, 0)", versions)
            db.executemany(
                "INSERT INTO cron_jobs (store_key, job_id, name, enabled, agent_id, payload_kind, job_json, updated_at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, 1)",
                [_row(root, job) for job in jobs],
            )
            db.executemany(
                "INSERT INTO exec_approvals_config (config_key, raw_json, has_socket_token, agent_count,"
                " allowlist_count, updated_at_ms) VALUES ('current', ?, 0, 0, 0, 1)",
                [(json.dumps(approvals),)] if approvals else [],
            )
            db.commit()
            return db.serialize()
    except sqlite3.Error as error:
        raise InputError(
            f"{root}/{FILE}: its tables are not those of OpenClaw 2026.9.6 ({error}). Run: openclaw doctor --fix"
        ) from None


def _row(root: str, job: dict[str, Any]) -> tuple[Any, ...]:
    named = (job["id"], job["name"], job["enabled"], job.get("agentId"), job["payload"]["kind"])
    return (f"{root}/cron/jobs.json", *named, json.dumps(job))
