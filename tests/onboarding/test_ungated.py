"""`doctor` says of each crontab job whether it has a gate."""

import pytest
from support.site import GUARD
from support.watching import configure, held

from guard.app.launches import crontab
from guard.app.onboarding.doctor import _line_gates, examine
from guard.policy.file import load_config


def test_each_crontab_job_without_its_gate_is_named(site, monkeypatch):
    site.write("nightly", "#!/bin/sh\nclaude -p hi\n")
    lines = {
        "bare": "claude -p hi",
        "also-bare": "timeout 1h claude -p hi",
        "gated": "guard --config g.toml gate gated --strict -- claude -p hi",
        "scripted": "guard gate scripted -- ~/nightly",
        "misnamed": "guard gate gone -- claude -p hi",
    }
    text = f"PATH={GUARD.parent}\n" + "".join(
        f"@daily cd ~/{name} && {line}\n" for name, line in lines.items()
    )
    monkeypatch.setattr(crontab, "own_crontab", text.encode)
    for name in [*lines, "elsewhere"]:
        site.job(name, harness="claude-code", program="/nonexistent/claude", workdir=f"~/{name}", args=["-p"])
    said = [each for each in examine(load_config(site.top / "guard.toml")) if " gate" in each.message]
    assert [each.level for each in said] == ["warning", "warning", "ok", "ok", "missing", "warning"]
    assert said[1].message == "also-bare: crontab line 3 has no gate, so it runs even on a HOLD."
    assert said[1].fix.endswith(f"{GUARD} --config {site.top}/guard.toml gate also-bare --")


@pytest.mark.parametrize(
    ("start", "end", "why"),
    [
        ("PATH=/nonexistent guard", "", "not on that line's PATH"),
        ("~/gone/guard", "", "~/gone/guard, which is no program"),
        (GUARD, ">> ~/logs/job.log 2>&1", "~/logs, which is no folder"),
        (GUARD, ">> ~/$(date +%F).log", "at which cron ends the command"),
        (GUARD, '"open', "as with an open quote"),
        ("~/nightly; true", "", "~/nightly, which is not executable"),
        ("sh ~/nightly; true", "", ""),
        (GUARD, ">> ~/job.log 2>/dev/null", ""),
        (f"mkdir -p ~/logs && {GUARD}", ">> ~/logs/job.log", ""),
        (". ~/.profile && guard", "", ""),
    ],
)
def test_line_that_would_end_before_its_gate_is_named(site, start, end, why):
    site.write("nightly", f"#!/bin/sh\n{GUARD} gate job -- hermes cron run a1b2c3\n")
    site.write(".profile", "PATH=~/.local/bin:$PATH\n")
    site.write("crontab", f"@daily {start} gate job -- hermes cron run a1b2c3 {end}\n")
    configure(held(site).job(crontab="~/crontab", entry="cron-run"))
    config = load_config(site.top / "guard.toml")
    said = (each.message for each in _line_gates(config, config.job("job")))
    assert any(f"{why}. Its gate never starts" in each for each in said) == bool(why)


def test_gate_of_an_in_house_runner_is_found(site):
    site.write("crontab", f"@daily {GUARD} gate job -- ~/runner\n")
    config = load_config(site.runner().job(crontab="~/crontab").top / "guard.toml")
    assert [each.level for each in _line_gates(config, config.job("job"))] == ["ok"]
