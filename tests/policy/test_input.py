"""Bad input gets an error that names the place and the fix. Files as people save them read like clean ones."""

import itertools
import os
import resource
from functools import partial

import pytest
from support.site import finish

from guard.errors import InputError
from guard.policy.file import load_config
from guard.policy.paths import resolver
from guard.policy.reading import parse_json, parse_toml, parse_yaml, read_bytes
from guard.policy.secrets import Scrubber
from guard.resources import shipped

JOB = 'version = 1\n[jobs.wiki]\nharness = "hermes"\nhome = "home"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            JOB + 'needs = ["run:git", "fetch api.github.com"]',
            'needs[1]: "fetch api.github.com" is not a need. Did',
        ),
        (JOB + 'needs = ["fetch:https://api.github.com/x"]', 'as in "api.github.com"'),
        (JOB + 'needs = ["mcp:crm"]', "mcp:SERVER/TOOL"),
        (JOB + 'needs = "write:~/wiki"', "jobs.wiki.needs: this must be a list"),
        (JOB + 'protect = ["~/*.pem"]', "jobs.wiki.protect[0]"),
        (JOB + 'trusted = ["crm"]', "mcp:SERVER"),
        (JOB + "need = []", 'jobs.wiki.need: unknown key. Did you mean "needs"?'),
        (JOB + 'receipts = "r"', "Move it above the first [table]"),
        (JOB + "[jobs.wiki.live]\nrun = 3", 'jobs.wiki.live.run: unknown key. Did you mean "runs"?'),
        (JOB + '[jobs.wiki.live]\napi_key_env = "sk-abc"', "never the key itself"),
        (JOB + "needs = [", "not valid TOML"),
        (JOB.replace("hermes", "hermès"), "jobs.wiki.harness"),
        (JOB.replace("= 1", "= 2"), "upgrade guard"),
        (JOB.replace("version = 1", ""), "Add version = 1"),
        (JOB.replace('"home"', '"nowhere"'), "is not a folder"),
        (JOB.replace("wiki", "wiky"), 'Did you mean "wiky"?'),
        (JOB, "jobs.json: no such file"),
    ],
)
def test_bad_config_names_the_place_and_the_fix(site, text, said):
    site.write("guard.toml", text, site.top)
    outcome = site.run("check", "wiki")
    assert (outcome.code, outcome.out) == (2, "") and said in outcome.err and "guard.toml" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["check", "job", "--grant", "toolset:termnal"], 'Did you mean "toolset:terminal"?'),
        (["check", "job", "--grant", "mcp:crm/list"], 'no server "crm"'),
        (["check", "job", "--grant", "shell"], "auto-approve"),
        (["check", "job", "--proposed", "absent"], "--proposed"),
        (["check", "job", "--proposed", "home/.hermes"], "reads none of these files"),
        (["check", "\x1b[2Jjob"], "\\x1b[2Jjob"),
        (["accept", "job", "--existing"], "--reason"),
        (["accept", "job", "--existing", "--reason", "fine"], "no receipt yet"),
        (["accept", "job", "--existing", "--reason", "fine", "--for", "soon"], "90d"),
    ],
)
def test_bad_arguments_name_the_fix(site, arguments, said):
    outcome = site.hermes().run(*arguments)
    assert outcome.code == 2 and said in outcome.err and "\x1b" not in outcome.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_config_as_windows_saves_it_reads_like_a_clean_one(site, encoding):
    text = JOB + 'needs = ["write:~/\u77e5\u8bc6\u5e93"]  # \u6ce8\u91ca\n'
    clean = load_config(site.write("guard.toml", text, site.top)).job("wiki")
    saved = site.write("guard.toml", text.replace("\n", "\r\n").encode(encoding), site.top)
    assert load_config(saved).job("wiki") == clean


def test_commented_example_config_is_valid():
    assert load_config(shipped("config") / "guard.toml").file.jobs["wiki-digest"].harness == "hermes"


def test_input_past_a_limit_is_refused(tmp_path):
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    for parse, text in ((parse_yaml, bomb), (parse_yaml, "[" * 99 + "]" * 99), (parse_json, "[" * 10**5)):
        with pytest.raises(InputError, match=r"values|nested"):
            parse(text, "file")
    with pytest.raises(InputError, match="nested"):
        parse_yaml("a: &a [*a]", "file")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="regular file"):
        read_bytes(str(tmp_path / "pipe"))
    (tmp_path / "big").write_bytes(b"#" * (16 * 2**20 + 1))
    with pytest.raises(InputError, match="16 MiB"):
        read_bytes(str(tmp_path / "big"))


CONFIG, JOBS, MILLION = ".hermes/config.yaml", ".hermes/cron/jobs.json", 10**6
OVERSIZED = {
    "JSON values": (JOBS, lambda: "[" + "[]," * 5 * MILLION + "0]", "1,000,000 values"),
    "TOML tables": ("../guard.toml", lambda: "".join(f"[a{n}]\n" for n in range(MILLION)), "200,000 values"),
    "TOML dotted key": ("../guard.toml", lambda: "a." * 50_000 + "a = 1", "64 levels"),
    "YAML aliased text": (CONFIG, lambda: f"a: &a {'x ' * MILLION}\nb: [{'*a,' * 9999}]", "32 MiB"),
    "YAML long key": (CONFIG, lambda: f"? {'k' * MILLION}\n: {dict.fromkeys(range(9999))}", "32 MiB"),
    ".env lines": (".hermes/.env", lambda: "A=1\n" * 3 * MILLION, "200,000 lines"),
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_input_past_a_limit_is_refused_within_256_mib(site, kind):
    name, text, said = OVERSIZED[kind]
    path = site.hermes().write(name, text())
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (256 * 2**20,) * 2)
    outcome = finish(site.start("verify", "job", preexec_fn=cap))
    assert outcome.code == 2 and said in outcome.err and path.name in outcome.err


def test_what_is_inside_text_or_a_comment_counts_towards_no_limit():
    words = "a." * 200_001
    quoted = f"""a = "\\"{words}"\nb = '{words}'\nc = '''\n'{words}'''\nd = \"""\n"{words}\"""\n# {words}"""
    assert [value.lstrip("'\"") for value in parse_toml(quoted, "file").values()] == [words] * 4
    assert parse_json(f'["#", "\'", "{words}", {[0.5] * 99}]', "file") == ["#", "'", words, [0.5] * 99]


@pytest.mark.parametrize(
    ("parse", "text", "said"),
    [
        (parse_toml, "a = 1\nb =\xa02\n", "Line 2 has a no-break space"),
        (parse_toml, "a = \u201cb\u201d\r\n", "Line 1 has a left double quotation mark"),
        (parse_toml, "a = 1\rb = 2\r", "bare carriage return"),
        (parse_toml, "a = \r\n", "Correct that line"),
        (parse_toml, "a = " + "1" * 5000, "not valid TOML"),
        (parse_yaml, "a: 1\nb:\xa02\nc: 3\n", "Line 2 has a no-break space"),
        (parse_json, "```json\n{}\n```\n", "Line 1 is a Markdown fence"),
    ],
    ids=range(7),
)
def test_syntax_error_names_what_an_editor_does_not_show(parse, text, said):
    with pytest.raises(InputError, match=said):
        parse(text, "file")


def test_setting_written_as_one_dotted_name_is_not_locked_as_the_nested_one(site):
    def lock(config):
        return site.hermes(config=config, program="/bin/true").run("lock").out

    assert lock({"approvals": {"mode": "manual"}}) != lock({"approvals.mode": "manual"})


@pytest.mark.parametrize(
    "document",
    [
        {"model": {"apiKey": "hunter2x"}},
        {"auxiliary": [{"bot_token": "hunter2x"}]},
        {"headers": {"X-Anything": "hunter2x"}},
        {"url": "https://me:hunter2x@example.com/"},
        {"url": "https://example.com/?k=hunter2x"},
        {"url": "https://example.com/s/hunter2x0123456789/mcp"},
        {"args": ["--password", "hunter2x"]},
        {"command": "notify --token=hunter2x99"},
        {"note": "use sk-hunter2x0123456"},
        {"password": "hunter2x", "later": "login hunter2x"},
    ],
)
def test_secret_is_replaced_wherever_it_sits(document):
    assert "hunter2x" not in repr(Scrubber().data(document))


def test_policy_is_not_mistaken_for_a_secret():
    policy = {
        "model": {"default": "claude-sonnet-4-5-20250929", "max_tokens": 100000, "api_key": "${KEY}"},
        "mcp_servers": {"auth": {"tools": {"include": ["get_token"]}}},
        "deny": ["*curl*", "cat ~/.ssh/*"],
        "workdir": "/nix/store/0123456789abcdefghijklmnopqrstuv-wiki",
    }
    assert Scrubber().data(policy) == policy


def test_grant_keeps_comments_and_layout(site):
    from guard.app.pipeline.proposal import Proposal, Snapshot
    from guard.policy.needs import Grant

    text = "# Mine\r\napprovals:\r\n  mode: off  # yes, really\r\nmcp_servers:\r\n  crm:\r\n    url: http://crm/\r\n"
    site.hermes().write(".hermes/config.yaml", text)
    snapshot = Snapshot(
        load_config(site.top / "guard.toml").job("job"), Proposal((Grant("mcp", "crm/find"),))
    )
    assert snapshot.files[f"{site.home}/.hermes/config.yaml"].decode().startswith(text)


def test_paths_resolved_together_are_those_resolved_one_by_one(tmp_path):
    (tmp_path / "real/inner").mkdir(parents=True)
    for name, target in {"link": "real/inner", "real/up": "..", "top": "/", "dangling": "gone/x"}.items():
        (tmp_path / name).symlink_to(target)
    parts, resolve = ("link", "real", "up", "top", "dangling", "..", "", "new"), resolver()
    for path in (f"{tmp_path}/{'/'.join(each)}" for each in itertools.product(parts, repeat=3)):
        assert resolve(path) == os.path.realpath(path)


def test_command_is_told_from_a_config_of_the_same_name_and_a_misspelt_one_gets_a_hint(site):
    assert "guard verify " in site.run("--config", "check", "verify", "--help").out
    assert "verify" in site.run("verfy").err
