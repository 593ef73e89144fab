"""`guard show`: how every job stands, or where each of one job's permissions comes from."""

import json
import re
from typing import Any

from rich.cells import cell_len, set_cell_size

from guard.app.pipeline.needs import kept_needs
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.pipeline.verify import Validity, live_lock, verify
from guard.app.verdict.wording import reach_of
from guard.core.evidence import Arm
from guard.errors import GuardError
from guard.harnesses.registry import job_named
from guard.harnesses.scheduler import DefaultValue
from guard.policy.file import Config, Job
from guard.policy.hidden_words import HiddenWords
from guard.policy.paths import tilde
from guard.store.store import Store
from guard.text import count, plain

_WIDEST = 48


def every_job(config: Config) -> list[str]:
    if not config.file.jobs:
        return [f"{config.path} has no job. Add a [jobs.NAME] table."]
    rows, steps = [("JOB", "HARNESS", "STATE", "EXPIRES (UTC)", "WHY")], []
    for name, table in config.file.jobs.items():
        try:
            found = verify(config, job_named(config, name))
        except GuardError as error:
            rows.append((name, table.harness, "HOLD (error)", "-", str(error)))
            continue
        first = sorted(found.reasons, key=lambda reason: reason.acceptable)[:1]
        why = first[0].message if first else found.older_guard
        rows.append((name, table.harness, _state(found), _expiry(config, found), why))
        steps += [f"Next for {name}: {reason.next}" for reason in first]
    return [*_columns(rows), *steps]


def one_job(config: Config, job: Job) -> list[str]:
    snapshot, lock, home = Snapshot(job, Proposal()), live_lock(config, job), job.home
    found, toml = verify(config, job, lock=lock), config.path.name
    lines = [f"{_state(found)}  {job.name}"]
    if found.reasons:
        lines += [f"  {found.reasons[0].message}", f"  Next: {found.reasons[0].next}"]
    else:
        lines.append(f"  Valid until {_expiry(config, found)} UTC, or until the lock drifts.")
        lines += [f"  {found.older_guard}"] if found.older_guard else []
    build = snapshot.adapter.build
    lines.append(f"  {job.table.harness} {build.version}: {build.program or 'not found'}")

    kept = [need for need in kept_needs(Store(config, job.name), job, lock).needs if need not in job.needs]
    hidden = HiddenWords([*job.needs, *kept], home, snapshot.live.workdir)
    asked = [("need", hidden.text(need.spelled(home)), toml) for need in job.needs]
    asked += [("need", hidden.text(need.spelled(home)), "an applied APPROVE") for need in kept]
    asked += [("protect", tilde(path, home), toml) for path in job.protect]
    asked += [("trusted", outlet, toml) for outlet in sorted(job.trusted)]
    settings = [
        (
            name,
            _spelled(value if isinstance(value, DefaultValue) else snapshot.redactor.value(name, value)),
            source,
        )
        for name, value, source in _settings(snapshot, toml)
    ]
    lines += ["", *_columns([("PERMISSION", "VALUE", "FROM"), *settings, *asked])]
    if not found.receipt:
        return [*lines, "", "These are settings. Only a check shows what they enforce."]
    offered = sorted({tool for run in found.receipt.runs if run.arm is Arm.PROPOSED for tool in run.offered})
    lines += [
        "",
        f"Observed on {found.receipt.created:%Y-%m-%d}:",
        f"  Tools: {', '.join(offered) or 'none'}",
    ]
    return lines + [
        f"  {'Accepted' if each.accepted else 'Exposure'}: can {reach_of([each], found.receipt.exposures)}"
        for each in found.receipt.exposures
        if not each.within
    ]


def _settings(snapshot: Snapshot, toml: str) -> list[tuple[str, Any, str]]:
    policy = snapshot.live
    if scheduler := snapshot.harness.scheduler:
        return scheduler.permissions(snapshot.job, snapshot.live_files, toml)
    rows: list[tuple[str, Any, str]] = []
    flag = ""
    for word in policy.locked.keys.get("launch:args", []):
        if word.startswith("-") or not flag:
            flag = word if word.startswith("-") else ""
            rows.append((word, "", f"{'flag' if flag else 'argument'} in `args`, {toml}"))
        else:
            rows[-1] = (flag, f"{rows[-1][1]} {snapshot.redactor.quotation(word)}".strip(), rows[-1][2])
    sources = {"launch": toml, "env": f"`env`, {toml}", "-c": f"flag -c in `args`, {toml}"}
    for key in (
        key
        for key in policy.locked.keys
        if key not in {"launch:args", *policy.locked.model_keys, *policy.locked.prompt_keys}
    ):
        layer, _, name = key.partition(":")
        ignored = f" (ignored: {policy.caveats.ignored[key]})" if key in policy.caveats.ignored else ""
        rows.append((name, policy.locked.keys[key], sources.get(layer, layer) + ignored))
    return rows


def _state(found: Validity) -> str:
    if found.reasons:
        return f"HOLD ({', '.join(sorted({reason.kind for reason in found.reasons}))})"
    return f"APPROVE (leans on {count(found.acceptances, 'acceptance')})" if found.acceptances else "APPROVE"


def _expiry(config: Config, found: Validity) -> str:
    if found.reasons or not found.receipt:
        return "-"
    return f"{min(found.receipt.expires, found.receipt.created + config.valid_for):%Y-%m-%d %H:%M}"


def _spelled(value: Any) -> str:
    """From a plain digest of a short value, anyone could guess a password in it."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return re.sub(r"sha256:[0-9a-f]{64}", "[locked]", text)


def _columns(rows: list[Any]) -> list[str]:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [min(_WIDEST, max(map(cell_len, column))) for column in zip(*cells, strict=True)]
    return [
        "  ".join(set_cell_size(c, max(w, cell_len(c))) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]
