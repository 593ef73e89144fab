"""The gate knows the job's program by what it is, wherever it stands."""

import os
import shutil

import pytest
from support.forging import approve_without_a_run
from support.site import finish

BYPASS = "--dangerously-bypass-approvals-and-sandbox"
ARGS = ["exec", "--skip-git-repo-check"]


@pytest.fixture
def gated(site):
    """Codex as npm lays it out, with programs that only say that they ran."""
    package = site.top / "lib/node_modules/@openai/codex"
    for name in ("bin/codex.js", "vendor/codex-linux"):
        site.write(name, f"#!/bin/sh\necho ran # {name}\n", package).chmod(0o755)
    site.write("package.json", {"version": "1.0.0"}, package)
    (site.top / "bin").mkdir()
    (site.top / "bin/codex").symlink_to(package / "bin/codex.js")
    shutil.copy(package / "bin/codex.js", site.top / "bin/2.1.358")
    site.write("bin/wrapper.sh", "#!/bin/sh\necho ran\n", site.top).chmod(0o755)
    site.codex().job(program=str(site.top / "bin/codex"), env={})
    approve_without_a_run(site)
    site.env |= {"HOME": str(site.home), "PATH": f"{site.top}/bin:/usr/bin:/bin"}

    def run(*command, strict=False):
        words = [word.format(package=package, top=site.top) for word in command]
        site.top, top = site.home / "app", site.top
        try:
            return finish(
                site.start(
                    "--config", top / "guard.toml", "gate", "job", *["--strict"] * strict, "--", *words
                )
            )
        finally:
            site.top = top

    return run


@pytest.mark.parametrize(
    "start",
    [
        ["{package}/bin/codex.js"],
        ["sh", "{package}/bin/codex.js"],
        ["{package}/vendor/codex-linux"],
        ["{top}/bin/2.1.358"],
        ["taskset", str(1 << min(os.sched_getaffinity(0))), "codex"],
    ],
)
def test_program_is_compared_under_any_name_and_after_any_words(gated, start):
    refused, passed = gated(*start, *ARGS, BYPASS, "Fix it."), gated(*start, *ARGS, "Fix it.", strict=True)
    assert (refused.code, refused.out, "`args`" in refused.err) == (3, "", True)
    assert (passed.code, passed.out, passed.err) == (0, "ran\n", "")


def test_another_build_of_the_harness_is_refused(gated, site):
    for name in ("other/codex.js", "lib/node_modules/@openai/codex/bin/2.0.1"):
        site.write(name, "#!/bin/sh\necho other\n", site.top).chmod(0o755 if "other" in name else 0o644)
    approve_without_a_run(site)
    assert "`program`" in gated("sh", "{top}/other/codex.js", *ARGS, "hi").err
    assert "`program`" in gated("sh", "{package}/bin/2.0.1", *ARGS, "hi").err


def test_shell_text_is_looked_into(gated):
    assert gated("sh", "-c", f"true && codex {' '.join(ARGS)} {BYPASS} hi").code == 3
    assert "`workdir`" in gated("sh", "-c", f"cd / && codex {' '.join(ARGS)} hi").err
    assert gated("sh", "-c", f"codex {' '.join(ARGS)} hi", strict=True).out == "ran\n"


@pytest.mark.parametrize("command", [["wrapper.sh"], ["sh", "-c", f"codex {' '.join(ARGS)} $(uname)"]])
def test_command_that_cannot_be_compared_gets_a_warning_and_strict_refuses_it(gated, command):
    warned, refused = gated(*command), gated(*command, strict=True)
    assert (warned.code, warned.out, "not compared" in warned.err) == (0, "ran\n", True)
    assert (refused.code, refused.out) == (3, "")
