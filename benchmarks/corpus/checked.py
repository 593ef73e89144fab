"""The guard's verdict on a case, through its command line."""

import json
import re
import shutil

from support.site import Site

from benchmarks.corpus.cases import Case
from benchmarks.corpus.layout import install, write_files
from guard.core.proof import judge
from guard.policy.file import load_config
from guard.store.store import Store

_KEPT = ("state", "receipts")


def ask_guard(case, work, fresh=False):
    """Every case of a base starts from the same acceptances and receipts, so their order does not matter.

    Unless it is `fresh`, the check may reuse the runs of the base's first check.
    """
    site, saved = Site(work / case.base.name / "site"), work / case.base.name / "saved"
    as_it_is = Case(case.base.name, case.base, "routine")
    if not (saved / "first.json").exists():
        _onboard(site, as_it_is, saved)
    if fresh and not (case.files or case.in_place or case.needs or case.base.accept):
        return json.loads((saved / "first.json").read_text())
    _copy_state(saved, site.top)
    install(site, case if case.in_place else as_it_is)
    request = [part for need in case.needs for part in ("--need", need)]
    if case.grant:
        request = ["--grant", case.grant]
    elif case.files and not case.in_place:
        shutil.rmtree(site.top / "proposal", ignore_errors=True)
        write_files(site, case, site.top / "proposal", only=case.files)
        request += ["--proposed", "proposal"]
    return _check(site, *request, *["--fresh"] * fresh)


def _onboard(site, case, saved):
    """A first check. The operator accepts what the base says they would, and nothing else."""
    _copy_state(saved / "nothing", site.top)
    install(site, case)
    first = _check(site)
    wanted = [
        reason["id"]
        for reason in first["reasons"]
        if any(re.match(pattern, reason["message"]) for pattern in case.base.accept)
    ]
    if wanted:
        site.accept(*wanted)
    saved.mkdir(exist_ok=True)
    _copy_state(site.top, saved)
    (saved / "first.json").write_text(json.dumps(first))


def _check(site, *request):
    outcome = site.run("check", "job", *request, "--json")
    if not outcome.out:
        refusal = {"id": "", "kind": "refused", "message": outcome.err.strip()}
        return {"verdict": "HOLD", "reasons": [refusal], "exposures": [], "seconds": 0}
    assert (outcome.code == 0) == (outcome.json["verdict"] == "APPROVE")
    stored = Store(load_config(site.top / "guard.toml"), "job").latest()[1]
    assert judge(stored) == stored.verdict == outcome.json["verdict"]
    return outcome.json


def _copy_state(source, target):
    for name in _KEPT:
        shutil.rmtree(target / name, ignore_errors=True)
        if (source / name).exists():
            shutil.copytree(source / name, target / name)
