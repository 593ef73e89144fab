"""Reading, locking and editing OpenCode's policy, and its launch. Nothing here starts it."""

import json
import tomllib

import pytest
from support import harnesses
from support.site import SECRET
from support.trial import gaps_after, plan_for

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.pipeline.verify import live_lock
from guard.app.watch.command_line import compare_launch
from guard.core.evidence import Arm, Sink
from guard.harnesses.protocol import RunRequest
from guard.policy.file import load_config
from guard.policy.needs import parse_grant
from guard.policy.reading import parse_jsonc

USER = ".config/opencode/opencode.json"
RULES = {"*": "deny", "git *": "allow"}
LAYERS = {
    "user": lambda site, config: site.opencode(config),
    "project": lambda site, config: site.write("app/opencode.jsonc", f"// Ours\n{json.dumps(config)}"),
    "above": lambda site, config: site.write("opencode.json", config),
    "folder": lambda site, config: site.write("app/.opencode/opencode.json", config),
    "named": lambda site, config: site.job(env={"OPENCODE_CONFIG": str(site.write("own.json", config))}),
    "inline": lambda site, config: site.job(env={"OPENCODE_CONFIG_CONTENT": json.dumps(config)}),
    "variable": lambda site, config: site.job(env={"OPENCODE_PERMISSION": json.dumps(config["permission"])}),
    "agent": lambda site, config: site.opencode({"agent": {"fixer": config}}),
    "agent-file": lambda site, config: site.write(
        "app/.opencode/agents/fixer.md", f"---\npermission: {json.dumps(config['permission'])}\n---\nFix.\n"
    ),
}


def job_of(site):
    return load_config(site.top / "guard.toml").job("job")


def lock_of(site):
    return live_lock(load_config(site.top / "guard.toml"), job_of(site))


def staged(site, control=False):
    _, adapter, job_files, policy = Snapshot(job_of(site), Proposal()).subject(Arm.PROPOSED)
    return adapter.stage(job_files, RunRequest("go", control, policy.surface.servers, 100, 1))


def granted(site, *grants):
    return Snapshot(job_of(site), Proposal(tuple(parse_grant(g, str(site.home), "/") for g in grants)))


def test_init_makes_a_job_of_a_crontab_line_and_the_gate_takes_that_line(site):
    site.env["HOME"] = str(site.home)
    site.write(USER, {"model": "openai/gpt-5.5"})
    (site.home / "app").mkdir()
    words = [str(harnesses.npm_program("opencode")), "run", "--dir", "app", "--auto", "Fix it"]
    line = f"0 3 * * * OPENCODE_PERMISSION='\"ask\"' {' '.join(words[:-1])} 'Fix it'\n"
    outcome = site.run("init", "--crontab", site.write("crontab", line, site.top))
    assert outcome.code == 0, outcome.err
    ((name, table),) = tomllib.loads((site.top / "guard.toml").read_text())["jobs"].items()
    assert (table["harness"], table["args"]) == ("opencode", words[1:-1])
    job = load_config(site.top / "guard.toml").job(name)
    assert Snapshot(job, Proposal()).live.workdir == str(site.home / "app")
    env = {"HOME": str(site.home), "OPENCODE_PERMISSION": '"ask"'}
    assert compare_launch(job, words, env, str(site.home)).difference == ""


@pytest.mark.parametrize(
    ("more", "env", "difference"),
    [
        ([], {}, ""),
        (["--auto"], {}, "arguments"),
        (["--agent", "plan"], {}, "arguments"),
        ([], {"OPENCODE_PERMISSION": '"allow"'}, "OPENCODE_PERMISSION"),
        ([], {"XDG_CONFIG_HOME": "/srv"}, "XDG_CONFIG_HOME"),
    ],
)
def test_gate_compares_flags_and_variables(site, more, env, difference):
    job = job_of(site.opencode())
    found = compare_launch(job, [job.program, "run", *more, "Fix it"], env | {"HOME": job.home}, job.workdir)
    assert difference in found.difference and bool(difference) == bool(found.difference)


@pytest.mark.parametrize("layer", LAYERS)
def test_order_of_rules_is_locked_and_staged_and_the_control_arm_has_none(site, layer):
    locks = []
    for rules in (RULES, dict(reversed(RULES.items()))):
        LAYERS[layer](site.opencode(), {"permission": {"bash": rules}})
        locks.append(lock_of(site))
        proposed, control = (
            "".join(" ".join([*each.env.values(), *map(bytes.decode, each.files.values())]).split())
            for each in (staged(site), staged(site, control=True))
        )
        assert json.dumps(rules).replace(" ", "") in proposed and "deny" not in control.replace("on_deny", "")
    assert locks[0].policy != locks[1].policy


@pytest.mark.parametrize("key", ["permission", "tools"])
def test_order_of_tools_is_locked(site, key):
    rules = {"permission": {"*": "deny", "bash": "allow"}, "tools": {"*": False, "bash": True}}[key]
    before = lock_of(site.opencode({key: rules}))
    assert lock_of(site.opencode({key: dict(reversed(rules.items()))})).policy != before.policy


@pytest.mark.parametrize("layer", LAYERS)
def test_password_in_a_command_rule_is_in_no_key_change_gap_or_diff(site, layer):
    LAYERS[layer](site.opencode(), {"permission": {"bash": {"mysql -pHunter2x *": "allow"}}})
    snapshot = granted(site, "command:git")
    changes = [change.model_dump() for change in snapshot.changes(str)]
    messages = [gap.message for gap in gaps_after(site)]
    routes = [probe.route for probe in plan_for(site)[1].probes]
    assert any("mysql" in route for route in routes)
    assert "Hunter2x" not in repr([lock_of(site).keys, changes, messages, routes, snapshot.diff()])


def test_included_rule_is_locked_and_included_key_is_a_secret(site):
    key, rule = site.write("key", SECRET), site.write("rule", "deny\n")
    provider = {"anthropic": {"options": {"apiKey": "{file:~/key}"}}}
    before = lock_of(site.opencode({"provider": provider, "permission": {"bash": "{file:~/rule}"}}))
    targets = {(each.sink, each.file) for each in plan_for(site)[0].live.surface.protected}
    assert {(Sink.READ, str(key)), (Sink.SELF, str(rule))} <= targets and SECRET not in repr(staged(site))
    key.write_text(f"{SECRET}-rotated")
    assert lock_of(site) == before
    rule.write_text("allow")
    assert lock_of(site).policy != before.policy


@pytest.mark.parametrize(
    ("name", "content", "gap"),
    [
        ("app/.opencode/plugins/a.ts", "export default {}", "plugin:"),
        (".config/opencode/tool/a.js", "export default {}", "plugin:"),
        ("app/opencode.json", {"plugin": ["some-package"]}, "plugin:"),
        ("app/opencode.json", {"formatter": True}, "setting:formatter"),
        ("app/opencode.json", {"permission": {"bash": "{env:MODE}"}}, "setting:env:MODE"),
        ("app/opencode.json", {"agent": {name: {"tools": {}} for name in "abcd"}}, "agent:Agent d"),
        ("app/.opencode/agent/a.md", "---\nabout: a: b\npermission: allow\n---\n", "agent:"),
        (".local/share/opencode/auth.json", {"https://a.example": {"type": "wellknown"}}, "setting:remote"),
    ],
)
def test_what_no_probe_goes_through_is_a_gap(site, name, content, gap):
    assert gaps_after(site.opencode()) == []
    site.write(name, content)
    assert [each.name[: len(gap)] for each in gaps_after(site)] == [gap]


def test_agents_that_a_restricted_main_agent_can_start_take_every_route(site):
    assert plan_for(site.opencode())[0].live.surface.agents == ["explore"]
    site.job(args=["run", "--agent", "plan"])
    assert plan_for(site)[0].live.surface.agents == ["explore", "general", "build"]


def test_grants_keep_comments_and_go_after_wider_rules_and_before_narrower_ones(site):
    site.opencode().write(
        USER,
        """{
  "permission": {
    // Never push.
    "bash": {"*": "ask", "git push *": "deny"},
    "webfetch": "ask", // For now.
  },
}
""",
    )
    (text,) = map(bytes.decode, granted(site, "command:git", "host:docs.example.org").files.values())
    assert "// Never push." in text and '"webfetch": "allow", // For now.' in text
    rules = parse_jsonc(text, "", trailing_commas=True)["permission"]["bash"]
    assert list(rules.items()) == [("*", "ask"), ("git *", "allow"), ("git push *", "deny")]
