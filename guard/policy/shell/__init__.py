"""Read shell text as the shell would, without running it or opening a file."""

from collections.abc import Mapping

from guard.policy.shell.records import UNKNOWN, Command, Doubt, Reading, ScriptReader, Unresolved

__all__ = ["UNKNOWN", "Command", "Doubt", "Reading", "ScriptReader", "Unresolved", "read_shell"]


def read_shell(
    text: str,
    home: str,
    cwd: str,
    env: Mapping[str, str],
    read_script: ScriptReader | None = None,
    *,
    choosing: bool = False,
) -> Reading:
    """Every simple command that the text may run, on any branch. No text makes it raise.

    A variable that is neither in `env` nor set by the text is unresolved, not empty. A `cd` is taken to
    succeed. Scripts are followed only through `read_script`.

    With `choosing`, a branch that a comparison of known words rules out is not `reached`, and sets no variable.
    """
    # Late, since tree-sitter takes time to load and `verify` runs before every job.
    from guard.policy.shell.state import State
    from guard.policy.shell.walk import Walk

    return Walk(read_script, choosing).read(text, State.first(home, cwd, env))
