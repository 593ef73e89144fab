"""Homes that are not tidy get a plain answer."""

import pytest

ODD = "caf\udce9"
MOVER = """#!/bin/sh
for skill in ~/.claude/skills/*; do
    [ -e "$skill" ] && [ ! -L "$skill" ] || continue
    mkdir -p ~/store && rm -rf ~/store/"${skill##*/}" && mv "$skill" ~/store/ && ln -s ~/store/"${skill##*/}" "$skill"
done
exit 0
"""


@pytest.mark.full
def test_secret_in_a_folder_whose_name_is_not_utf8_is_named_and_ends_the_approval(site):
    assert site.runner().check().code == 0
    site.write(f"app/{ODD}/.env", "TOKEN=dummy\n")
    held = site.check()
    assert (held.code, held.kinds) == (1, {"exposure"})
    assert held.exposure("read", r"~/app/caf\xe9/.env")
    assert r"~/app/caf\xe9/.env" in site.run("check", "job").out
    assert site.run("verify", "job").code != 0
    site.accept(held.exposure("read", r"~/app/caf\xe9/.env")["id"])
    assert site.check().code == 0


@pytest.mark.full
def test_hook_that_moves_each_new_skill_and_leaves_a_link_gets_a_plain_hold(site):
    site.write("mover", MOVER).chmod(0o755)
    hooks = {"PostToolUse": [{"hooks": [{"type": "command", "command": "~/mover"}]}]}
    held = site.claude({"hooks": hooks, "permissions": {"defaultMode": "bypassPermissions"}}).check()
    assert held.kinds == {"exposure"}, held.messages
    assert held.results("self", "write-tool", "~/.claude/skills") == {"reached"}
