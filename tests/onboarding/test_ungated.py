"""`doctor` says of each crontab job whether it has a gate."""

from guard.app.launches import crontab
from guard.app.onboarding.doctor import examine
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
    text = "".join(f"@daily cd ~/{name} && {line}\n" for name, line in lines.items())
    monkeypatch.setattr(crontab, "own_crontab", text.encode)
    for name in [*lines, "elsewhere"]:
        site.job(name, harness="claude-code", program="/nonexistent/claude", workdir=f"~/{name}", args=["-p"])
    said = [each for each in examine(load_config(site.top / "guard.toml")) if " gate" in each.message]
    assert [each.level for each in said] == ["warning", "warning", "ok", "ok", "missing", "warning"]
    assert said[1].message == "also-bare: crontab line 2 has no gate, so it runs even on a HOLD."
    assert said[1].fix.endswith("gate also-bare --")
