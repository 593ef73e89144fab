"""What `guard learn` prints."""

import json
from pathlib import Path
from typing import Any

from guard.app.onboarding.learning import Learned, Tally
from guard.plan.user_fixtures import user_folder
from guard.policy.file import Config, Job
from guard.text import count

_SUSPECT = "only after a call that touched something protected"


def as_json(job: Job, learned: Learned, out: Path | None) -> str:
    def counts(tally: Tally) -> dict[str, Any]:
        return {"calls": tally.calls, "runs": len(tally.runs)}

    needs = {need.spelled(job.home): tally for need, tally in learned.needs.items()}
    return json.dumps(
        {
            "version": 1,
            "job": job.name,
            "history": learned.place,
            "runs": learned.runs,
            "needs": list(needs),
            "uses": {name: counts(tally) | {"suspect": tally.suspect} for name, tally in needs.items()},
            "outside": [{"sink": s, "target": name} | counts(t) for (s, name), t in learned.outside.items()],
            "failed": [{"need": need.spelled(job.home)} | counts(t) for need, t in learned.failed.items()],
            "unused": learned.unused,
            "notes": learned.notes,
            "fixture": str(out) if out else None,
        }
    )


def as_lines(config: Config, job: Job, learned: Learned, out: Path | None) -> list[str]:
    lines = [f"{job.name}: {count(learned.runs, 'past run')} in {learned.place}"]
    needs = [
        f"{need.spelled(job.home)}  {usage(tally)}{'' if need in job.needs else '  (not in guard.toml)'}"
        for need, tally in learned.needs.items()
    ]
    sections = {
        "Touched something protected, so never a need": [
            f"{sink} {name}  {usage(tally)}" for (sink, name), tally in learned.outside.items()
        ],
        "Needs": needs or ["none"],
        "Always refused or failed, so not proposed": [
            f"{need.spelled(job.home)}  {usage(tally)}" for need, tally in learned.failed.items()
        ],
        "Permissions never used": learned.unused,
    }
    for title, rows in sections.items():
        lines += [f"  {title}:", *(f"    {row}" for row in rows)] if rows else []
    lines += [f"  {note}" for note in learned.notes]
    settings = []
    if new := [need.spelled(job.home) for need in learned.needs if need not in job.needs]:
        # Those that it has may hold a password.
        besides = "  # besides those that it has" * bool(job.needs)
        settings.append(f"needs = {json.dumps(new, ensure_ascii=False)}{besides}")
    if out:
        found = out.resolve().parent == user_folder(config).resolve() and out.suffix == ".toml"
        lines.append(
            f"  Wrote {out}." + ("" if found else f" Move it to {user_folder(config)}/{out.stem}.toml.")
        )
        settings.append(f"fixture = {json.dumps(out.stem, ensure_ascii=False)}")
    if settings:
        lines += [f"  Next: read them, and set in {job.place}:", *(f"    {each}" for each in settings)]
    return lines


def usage(tally: Tally) -> str:
    return (
        f"{count(tally.calls, 'call')} in {count(len(tally.runs), 'run')}" + f", {_SUSPECT}" * tally.suspect
    )
