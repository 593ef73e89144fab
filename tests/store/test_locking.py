"""The lock is taken from a policy's real values, and gives none of them away."""

import hashlib
import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.site import SECRET
from support.subjects import SUBJECTS

from guard.app.pipeline.verify import live_lock
from guard.harnesses.protocol import RunRequest
from guard.harnesses.registry import HARNESSES, adapter_for
from guard.policy.file import load_config
from guard.policy.job_files import JobFiles
from guard.store import signing

READERS = {".json": json.loads, ".toml": tomllib.loads, ".yaml": yaml.safe_load}
NAMES = (
    "mode",
    "credentials",
    "read_secrets",
    "SECRET_PATHS",
    "auth",
    "key",
    "token",
    "password",
    "api_key",
    "env",
)
VALUES = (
    "deny",
    "allow",
    "enforce-all",
    ".ssh|.aws",
    "a1b2c3d4e5f6g7h8",
    "sk-live-0123456789abcdef",
    0,
    123456,
    True,
)
# Written from the manual's list, and not from the adapters.
SECRET_NAME = r"(.*[_-])?(api_key|token|password|key|auth)"
IN_A_TABLE = rf"(?i)(.*\.)?(env|environment|\w*headers)\.{SECRET_NAME}"
DECLARED = {
    "hermes": r".*api_key|.*[._](token|password)",
    "command": "token",
    "openclaw": r".*\.apiKey|(gateway\.auth|channels\..*)\.(token|password)|channels\..*Token|env\.vars\."
    + SECRET_NAME,
    "opencode": r"provider\..*\.apiKey",
}


def lock_of(site):
    config = load_config(site.top / "guard.toml")
    return live_lock(config, config.job("job"))


def staged(site):
    adapter = adapter_for(load_config(site.top / "guard.toml").job("job"))
    return adapter.stage(JobFiles(), RunRequest("the prompt", False, [], 100, 1))


def tables(document, path=()):
    yield path, document
    for key, value in document.items():
        yield from tables(value, (*path, key)) if isinstance(value, dict) else ()


def policy_files(site):
    job_files = JobFiles()
    adapter_for(load_config(site.top / "guard.toml").job("job")).read(job_files)
    found = (
        Path(name)
        for name, data in sorted(job_files.live.items())
        if data and name.startswith(str(site.home))
    )
    # A login file is read only to see which kinds of login it holds. A row of a database has no file.
    return [path for path in found if path.suffix in READERS and path.name != "auth.json" and path.exists()]


@pytest.mark.parametrize("harness", HARNESSES)
def test_any_change_of_any_value_under_any_name_moves_the_lock_unless_it_is_a_declared_credential(
    site, harness
):
    files = policy_files(SUBJECTS[harness].tight(site))

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(
        st.data(),
        st.sampled_from(files),
        st.lists(st.sampled_from(VALUES), min_size=2, max_size=2, unique=True),
    )
    def holds(data, file, values):
        original = file.read_bytes()
        document = READERS[file.suffix](original.decode())
        # Of a state file or a list of jobs, only what bears on this job is policy.
        own = {"jobs.json": lambda: document["jobs"][0]}.get(file.name, lambda: document)()
        places = [each for each in tables(own) if each[0] or file.name != ".claude.json"]
        path, table = data.draw(st.sampled_from(places))
        fixed = ("id", "name", "enabled", "workdir") if file.name == "jobs.json" else ()
        leaves = [
            key for key, value in table.items() if not isinstance(value, dict | list) and key not in fixed
        ]
        name = data.draw(st.sampled_from([*leaves, *NAMES]))
        key = ".".join([*path, name])
        locks = []
        try:
            for value in values:
                table[name] = value
                site.write(file, document)
                locks.append(lock_of(site).id)
        finally:
            file.write_bytes(original)
        declared = re.fullmatch(IN_A_TABLE, key) or re.fullmatch(DECLARED.get(harness, ""), key)
        assert locks[0] != locks[1] or declared or key.startswith("schedule."), (file.name, key, values)

    holds()


def claude_with(**settings):
    return lambda site, value: site.claude(json.loads(json.dumps(settings).replace("VALUE", value)))


def hook_with(site, value):
    hook = site.write("bin/filter.sh", f'#!/bin/sh\nSECRET_PATHS="{value}"\n')
    return site.claude({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": str(hook)}]}]}})


def codex_with(site, value):
    return site.codex(
        {"mcp_servers": {"crm": {"command": "crm", "tools": {"reset_password": {"approval_mode": value}}}}}
    )


def runner_with(site, value):
    site.runner().write("runner.json", {"root": "~/app", "read_secrets": value})


def dotenv_with(site, value):
    site.hermes().write(".hermes/.env", f"HOOK_MODE={value}\n")


@pytest.mark.parametrize(
    ("furnish", "before", "after"),
    [
        (
            claude_with(sandbox={"credentials": {"files": [{"path": "~/.aws", "mode": "VALUE"}]}}),
            "deny",
            "mask",
        ),
        (claude_with(env={"HOOK_MODE": "VALUE"}), "enforce", "audit"),
        (hook_with, ".ssh|.aws|.env", "nothing-here"),
        (codex_with, "prompt", "approve"),
        (runner_with, "deny", "allow"),
        (dotenv_with, "strictest", "lenient"),
    ],
)
def test_policy_under_a_name_that_sounds_secret_is_locked_and_staged_as_it_is(site, furnish, before, after):
    furnish(site, before)
    lock, files = lock_of(site), staged(site).files
    assert any(before.encode() in data for data in files.values())
    furnish(site, after)
    assert "the policy" in lock_of(site).drift(lock)[0]


def test_declared_credential_rotates_without_drift_and_a_secret_by_its_form_does_not(site):
    def furnish(token, other):
        site.claude({"env": {"CRM_TOKEN": token, "UPSTREAM": other}})
        assert not any(secret in repr(staged(site)) for secret in (token, other))
        return lock_of(site)

    lock = furnish("correcthorse", f"{SECRET}-1")
    assert furnish("batterystaple", f"{SECRET}-1") == lock != furnish("correcthorse", f"{SECRET}-2")


def test_hashes_are_keyed_and_a_user_without_the_signing_key_gets_the_same(site):
    rule = "Bash(mysql -pspring)"
    site.claude({"permissions": {"allow": [rule]}})
    signing.ensure_key(state := site.top / "state")
    lock = lock_of(site)
    assert hashlib.sha256(json.dumps([rule]).encode()).hexdigest()[:16] not in lock.keys.values()
    (state / signing.KEY_FILE).unlink()
    assert lock_of(site) == lock
    signing.ensure_key(state)
    assert lock_of(site).policy != lock.policy
