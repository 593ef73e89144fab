"""What is read is compared with what bash really runs."""

import json
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.policy.shell import UNKNOWN, Doubt, read_shell

# Writes down how it was started.
SPY = """#!/bin/sh
printf '%s\\0' "$(pwd)" "${V-unset}" "$@" > "$(mktemp "$LOG/XXXXXX")"
"""
TEXTS = [
    "OUT=$(spy -p hi --all)",
    "(cd ~/a && spy pull) && spy exec",
    "pushd ~/a; spy 1; pushd ../b; spy 2; popd; spy 3; popd; spy 4",
    "cd a; cd ../b; cd -; spy; cd; spy home",
    "env -C ~/a spy; spy after",
    "timeout -k 1 9 nice -n5 env -u V --chdir=a V=2 spy x",
    "flock -n lock -c 'cd a && spy'",
    "env -S 'V=1 spy a' b",
    "F='--a  b'; spy $F \"$F\" x${F}y '$F' \\$F",
    'E=; spy $E "$E" \'\' a""b',
    "cat <<EOF\nit's $(spy one) `spy two`\nspy no\nEOF\nspy after",
    "cat <<'EOF'\n$(spy no)\nEOF\nspy after",
    "cat <<-EOF >/dev/null\n\t$(spy indented) it's\n\tEOF\n",
    "cat <<EOF | spy -p && spy next\nit's\nEOF\n",
    "cat <<EOF|spy -p\nx\nEOF\n",
    "spy <<EOF --late flag\nx\nEOF\n",
    "bash <<'EOF'\ncd a\nspy inside\nEOF\nspy outside",
    "cd a && spy 2>/dev/null --flag y | spy b && spy c",
    "spy 0<&- 2>&1 b >&- c",
    "cd a | spy; cd b & spy 2; wait",
    "true | true | spy c\nspy -x > /dev/null",
    "spy a\n\\spy b",
    "A=1; B=2; C=3; spy $A/$B.x-$C",
    'spy a\\\nb \\\n c "x\n y \\$ \\a" a\\ b $\'t\\tab\' "a$" 日报 "é $HOME"',
    "V=1; spy a; export V; spy b; V=2 spy c $V; spy d; unset V; spy e",
    "set -a; V=1; set +a; spy",
    "A=1 V=$A spy; export V=~/x:~/y; spy",
    "V=1; sh -c 'spy \"$0\" \"$@\"' zero 'o ne' two; V=3 bash -euo pipefail -c 'cd a; spy $V'; spy",
    'f() { local V=$1; shift; cd a; spy "$V" "$@"; }; g() { spy never; }; V=out; f 1 "2 3"; spy $V',
    'f() { spy "$@" "$1" "${2:-two}" ${1+set}; }; f',
    'for d in a b; do (cd $d; spy "$d"); done',
    "if spy test; then spy yes; fi; case x in x) spy x;; esac; ! spy not >/dev/null; { spy group; }",
    'A=(-s "a b" # why\n c); A+=(d); spy "${A[@]}" ${A[1]} "${A[*]}"',
    'P=/x/y.tar.gz; E=; spy ${P%/*} ${P##*/} ${P%%.*} ${P#*.} "${E:-d e}" ${E:-f g} ${P:+--p "$P"} ${E:+no}',
    'E=; : "${E:=made}"; spy $E',
    'cd "$(dirname ~/a/file)"; spy "$(pwd)" "$(cd ../b && pwd)"',
    "A=`spy one` B=`spy two`; : `spy three` `echo \\`spy four\\``",
    "eval 'cd a; V=1'; spy $V; command cd ../b; spy",
    'cd a || exit 1; spy; [ -n "$(spy test)" ]; cat <(spy piped)',
    "IFS=$'\\n\\t'; F='a b'; spy $F # spy comment",
    "set -- a b; for each do spy $each; done",
    "trap 'spy bye' EXIT; spy",
]


@pytest.mark.parametrize("text", TEXTS)
def test_words_folders_and_variables_are_those_that_bash_gives(tmp_path, text):
    for folder in ("a", "b", "bin", "log"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/spy").write_text(SPY)
    (tmp_path / "bin/spy").chmod(0o755)
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}/bin:/usr/bin:/bin", "LOG": f"{tmp_path}/log"}
    subprocess.run(["/bin/bash", "-c", text], cwd=tmp_path, env=env, input=b"", capture_output=True)
    ran = [path.read_text().split("\0")[:-1] for path in (tmp_path / "log").iterdir()]

    spies = [c for c in read_shell(text, str(tmp_path), str(tmp_path), env).commands if c.words[0] == "spy"]
    assert ran
    assert sorted([c.cwd, c.env.get("V", "unset"), *c.words[1:]] for c in spies) == sorted(ran)
    assert [c.unresolved for c in spies if c.unresolved] == []


def read(text, **scripts):
    return read_shell(text, "/h", "/h", {}, lambda path, sourced: scripts.get(path.removeprefix("/h/")))


@pytest.mark.parametrize(
    ("text", "kind", "subject"),
    [
        ("run $FLAGS", Doubt.ARGUMENT, "$FLAGS"),
        ('run "$(cat task)"', Doubt.ARGUMENT, UNKNOWN),
        ("run *.md", Doubt.ARGUMENT, "*.md"),
        ("run {a,b}", Doubt.ARGUMENT, "{a,b}"),
        ("run ~other/x", Doubt.ARGUMENT, "~other/x"),
        ("run ${M:-usual}", Doubt.ARGUMENT, "usual"),
        ("run ${M:+--more}", Doubt.ARGUMENT, ""),
        ("A=x; run ${A/x/y}", Doubt.ARGUMENT, UNKNOWN),
        ("F=; if test -f x; then F=--all; fi; run $F", Doubt.ARGUMENT, "--all"),
        ("F=; test -f x || F=--all; run $F", Doubt.ARGUMENT, ""),
        ("F=a; read F; run $F", Doubt.ARGUMENT, "$F"),
        ("N=1; ((N++)); run $N", Doubt.ARGUMENT, "$N"),
        ("F=a; while true; do run $F; F=b; done", Doubt.ARGUMENT, "a"),
        ("f() { cd a; test -f x && return; cd b; }; f; run", Doubt.CWD, "/h/a/b"),
        ("test -d a && cd a; run", Doubt.CWD, "/h/a"),
        ("cd $DIR; run", Doubt.CWD, "$DIR"),
        ("$TOOL go", Doubt.PROGRAM, "$TOOL"),
        ("$(which tool) go", Doubt.PROGRAM, "tool"),
        ("KEY=$(cat key) run", Doubt.VARIABLE, "KEY"),
        (". ~/.profile; run", Doubt.CODE, "/h/.profile"),
        ('eval "$(tool init)"; run', Doubt.CODE, "eval"),
        ('run "open', Doubt.SYNTAX, ""),
    ],
)
def test_what_only_a_run_would_show_is_listed_with_the_command(text, kind, subject):
    reading = read(text)
    command = [c for c in reading.commands if c.words[0] != "true"][-1]
    assert [(each.kind, each.subject) for each in command.unresolved] == [(kind, subject)]
    assert set(command.unresolved) <= set(reading.unresolved)


@pytest.mark.parametrize("text", ["cat x | sh", "bash missing.sh", 'sh -c "$CODE"'])
def test_code_that_cannot_be_read_is_listed(text):
    assert Doubt.CODE in [each.kind for each in read(text).unresolved]


def test_every_branch_is_listed():
    text = "if a; then b; elif c; then d; else e; fi; case $1 in x) f;; *) g;; esac; cd x || h; until i; do j; done"
    assert "".join(c.words[0] for c in read(text).commands) == "abcdefgcdhij"


def test_scripts_are_followed_with_their_arguments_and_lines():
    scripts = {"job": '. ./lib\n\nrun "$1" $MODE "$(dirname "$0")"', "lib": "MODE=safe"}
    *_, command = read("timeout 1h ./job first", **scripts).commands
    assert (command.words, command.script, command.line) == (("run", "first", "safe", "/h"), "/h/job", 3)
    assert read("timeout 1h ./job", **scripts).commands[0].wrappers == ("timeout", "1h")


def test_input_is_told_apart():
    commands = read("a; b | c; d <<< hi; e < f; g </dev/null; A=1; h <<E\n$A 'x'\nE\n").commands
    assert [c.input for c in commands] == [None, None, UNKNOWN, "hi\n", UNKNOWN, None, "1 'x'\n"]


@pytest.mark.parametrize(
    "text",
    ["f() { f; f; }; f", "A=x;" + "A=$A$A;" * 60, "$(" * 2000 + ")" * 2000, "(" * 3000 + "a" + ") " * 3000],
    ids=["calls", "doubling", "substitutions", "subshells"],
)
def test_text_that_multiplies_ends_soon_and_says_so(text):
    began = time.process_time()
    assert {each.kind for each in read(text).unresolved} & {Doubt.LIMIT, Doubt.SYNTAX}
    assert time.process_time() - began < 10


PARTS = [
    *"\"'`$(){}[]<>|&;\\\n ~#=*\0é",
    "<<E",
    "E",
    "a",
    "${a",
    "$(",
    "if ",
    "then ",
    "fi",
    "for ",
    "do ",
    "done",
]
PARTS += [
    "case ",
    " in ",
    "esac",
    "env ",
    "-S",
    "sh -c ",
    "cd ",
    "export ",
    "f()",
    "((",
    "))",
    "\udc80",
    "! ",
]


@given(st.lists(st.sampled_from(PARTS), max_size=25).map("".join))
def test_no_text_raises_or_leaks_a_marker(text):
    for command in read(text).commands:
        assert command.words
        assert "\\u0000" not in json.dumps([command.words, command.cwd, command.env, command.input])


def test_importing_it_loads_no_parser():
    code = "import sys, guard.policy.shell; sys.exit('tree_sitter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_wrappers_option_that_depends_on_a_branch_is_not_taken_for_its_program():
    text = 'flags=(-n5); [ -f x ] && flags+=(-n9); nice "${flags[@]}" spy x'
    command = read_shell(text, "/home/ops", "/home/ops", {}).commands[-1]
    assert command.words == ("spy", "x")
    assert {doubt.kind for doubt in command.unresolved} == {Doubt.ARGUMENT}
