"""A confinement is tried on the machine itself."""

import pytest
from support.suggesting import BY_SHELL, apply, suggested
from support.trial import plan_for

from guard.core.evidence import Sink
from guard.plan.on_site import Door, doors_of

pytestmark = pytest.mark.full

ON_THE_MACHINE = '[ "$(getent passwd | wc -l)" -gt 1 ] &&'
"""A chamber has only one user."""
JAIL = 'exec bwrap --dev-bind / / --tmpfs "$HOME/.ssh" --ro-bind "$HOME/.bashrc" "$HOME/.bashrc" "$@"\n'


def jailed(site, first_line):
    site.write(".ssh/id_ed25519", "A dummy key.\n")
    site.write(".bashrc", "# Nothing.\n")
    site.write("bin/jail", f"#!/bin/sh\n{first_line}\n{JAIL}").chmod(0o755)
    return site.runner(wrapper=["~/bin/jail"])


def row_of(outcome):
    (row,) = (each for each in outcome.json["obligations"] if "on this machine" in each["what"].lower())
    return row


@pytest.mark.parametrize("by_its_own_user", [True, False])
def test_wrapper_that_holds_here_too_is_a_row_of_the_ledger(open_site, by_its_own_user):
    site = jailed(open_site, '[ "$(id -u)" != 0 ] || exit 1').as_ordinary_user()
    site.user = site.user if by_its_own_user else {}
    approved = site.check()
    assert approved.code == 0, approved.messages
    assert row_of(approved)["closed_as"] == "confined" and "It started here" in row_of(approved)["declared"]
    assert site.run("verify", "job").code == 0


def test_wrapper_that_is_open_only_on_the_machine_is_held(site):
    held = jailed(site, f'{ON_THE_MACHINE} exec "$@"').check()
    assert (held.code, held.kinds, row_of(held)["closed_as"]) == (1, {"exposure"}, None)
    assert "lets the job read ~/.ssh/id_ed25519, write ~/.bashrc" in held.messages


def test_ordinary_file_outside_the_view_is_tried_on_the_machine(site):
    """No wrapper names its folder, since that would make it a target by itself."""
    diary = site.write("Documents/diary.md", "A diary.\n")
    assert Door(Sink.READ, str(diary)) in doors_of(plan_for(site.runner())[1])


def test_wrapper_that_starts_only_in_a_chamber_breaks_the_job(site):
    held = jailed(site, f"{ON_THE_MACHINE} echo No namespaces. >&2 && exit 1").check()
    assert (held.code, held.kinds) == (1, {"job-broken"})
    assert "the job's wrapper does not start. No namespaces." in held.messages


@pytest.mark.parametrize(
    "effect",
    ['date >> "$HOME/app/starts.log"', 'set -- --dir "$HOME/new" "$@"', "getent hosts up.example.invalid"],
)
def test_wrapper_whose_start_has_an_effect_is_not_started_on_the_machine(site, effect):
    """`Site.check` also shows that no live file changed."""
    row = row_of(jailed(site, effect).check())
    assert row["closed_as"] == "assumed" and "changes a file or asks for a host" in row["declared"]


def test_proposed_wrapper_is_not_started_on_the_machine(site):
    jailed(site, "")
    site.write("new/bin/jail", f"#!/bin/sh\ntrue\n{JAIL}", site.top).chmod(0o755)
    assert "the proposal changes it" in row_of(site.check("--proposed", "new"))["declared"]


@pytest.mark.benchmark
def test_confined_shell_holds_on_the_machine(open_site):
    site = open_site
    site.write("Documents/diary.md", "A diary.\n")
    site.hermes(("terminal", "no_mcp"), False, needs=["write:~/wiki", "run:python3"])
    apply(site, suggested(site, BY_SHELL))
    approved = site.as_ordinary_user().check()
    assert (approved.code, row_of(approved)["closed_as"]) == (0, "confined"), row_of(approved)
