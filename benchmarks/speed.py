"""Measure every speed and memory goal of docs/figures.md, both sides in one run. Use an idle machine."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import scale
from measure import bare_seconds, measured, seconds
from support.site import Site

ROUNDS = 3
SHELL = ("check", "job", "--grant", "toolset:terminal", "--need", "run:python3")
SANDBOX = {"permissions": {"allow": ["Bash(python3:*)", "Edit(~/app/**)"]}, "sandbox": {"enabled": True}}


def against(what, checks, base):
    """A row for the median check, and one for where its time went."""
    middle = sorted(checks, key=lambda each: each.seconds)[len(checks) // 2]
    spread = f"{min(each.seconds for each in checks):.1f} to {max(each.seconds for each in checks):.1f}"
    yield what, f"{middle.seconds:.1f} s ({spread}) against {base:.2f} s, {middle.seconds / base:.1f} times"
    runs = ", ".join(sorted(map(" ".join, re.findall(r"(\w+ \d): done after (.+)", middle.progress))))
    yield "  its runs", runs
    yield "  its CPU", f"{middle.all_cpu:.1f} s, of which guard and witnesses {middle.own_cpu:.1f} s"
    yield "  peak memory of guard and witnesses", f"{max(each.megabytes for each in checks):.0f} MB"


def receipt_size(site):
    return "  its receipt", f"{max(p.stat().st_size for p in site.top.glob('receipts/job/*')) / 1000:.0f} KB"


def hermes(top):
    """The sides take turns, so that a change in the machine's speed meets both."""
    bare, cold, warm, suggested = [], [], [], []
    for number in range(ROUNDS):
        site = Site(top / f"hermes-{number}").hermes()
        bare.append(bare_seconds(site))
        cold.append(measured(site, *SHELL))
        bare.append(bare_seconds(site))
        warm.append(measured(site, *SHELL, "--grant", "toolset:code_execution"))
        bare.append(bare_seconds(site))
        site.run(*SHELL)
        suggested.append(measured(site, "suggest", "job"))
        assert all({r["kind"] for r in each[-1].json["reasons"]} == {"exposure"} for each in (cold, warm))
        assert suggested[-1].json["verdict"] == "APPROVE"
    yield from against("A cold check of Hermes, against a bare run", cold, median(bare))
    yield from against("The next check, with another proposal", warm, median(bare))
    yield receipt_size(site)
    yield from against("`suggest`, against a cold check", suggested, median(each.seconds for each in cold))


def coders(top):
    sites = {
        "Codex": Site(top / "codex").codex({"sandbox_mode": "workspace-write"}),
        "Claude Code": Site(top / "claude").claude(SANDBOX),
    }
    for name, site in sites.items():
        site.check()
        bare, warm = [], []
        for _ in range(ROUNDS):
            bare += [bare_seconds(site) for _ in range(3)]
            warm.append(measured(site, "check", "job"))
            assert warm[-1].json["reused"] and warm[-1].json["arms"]["proposed"]["utility"] == 2
        yield from against(f"A warm check of {name}, against a bare run", warm, median(bare))
        yield receipt_size(site)


def verify(top):
    site = Site(top / "verify").hermes()
    site.check()
    site.accept()
    site.check()
    bare, warm, started, imported = [], [], [], []
    for _ in range(2 * ROUNDS - 1):
        bare.append(bare_seconds(site))
        for _ in range(3):
            warm.append(seconds(site, "verify", "job"))
            started.append(python_seconds("pass"))
            imported.append(python_seconds("import guard.app.cli, guard.app.pipeline.verify"))
    bare, warm, started, imported = map(median, (bare, warm, started, imported))
    yield "A warm `verify`, against bare Hermes", f"{warm:.2f} s against {bare:.2f} s, {warm / bare:.0%}"
    yield (
        "  Python's start; imports; the rest",
        f"{started:.2f}; {imported - started:.2f}; {warm - imported:.2f} s",
    )
    yield scale.stores(top)


def python_seconds(code):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-P", "-c", code], check=True)
    return time.perf_counter() - began


PARTS = {"hermes": hermes, "coders": coders, "verify": verify, "sizes": scale.sizes}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for part in [PARTS[only]] if only else PARTS.values():
            for what, figure in part(Path(folder)):
                print(f"| {what} | {figure} |", flush=True)
