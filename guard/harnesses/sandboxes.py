"""Programs that start another one in a sandbox, and how their words are read."""

import itertools
import os

from guard.policy.secrets import DUMMY, Scrubber, secret_name, secret_variable

SANDBOXES = frozenset({
    "bwrap", "unshare", "nsjail", "landrun", "firejail", "minijail0", "proot", "setpriv", "srt", "sandbox-exec",
})  # fmt: skip
# How many values each of bubblewrap's options takes. Any other takes none.
_BWRAP_VALUES = {
    3: "overlay",
    2: "bind bind-try dev-bind dev-bind-try ro-bind ro-bind-try bind-fd ro-bind-fd bind-data ro-bind-data file "
    "symlink setenv chmod",
    1: "args argv0 userns userns2 pidns uid gid hostname chdir unsetenv lock-file sync-fd remount-ro exec-label "
    "file-label proc dev tmpfs mqueue dir seccomp add-seccomp-fd block-fd userns-block-fd info-fd json-status-fd "
    "cap-add cap-drop perms size overlay-src tmp-overlay ro-overlay",
}
_VALUES = {f"--{name}": number for number, names in _BWRAP_VALUES.items() for name in names.split()}


def own_words(words: list[str]) -> int:
    """How many of these words are surely the sandbox's own. A path among them may be named after an agent."""
    if os.path.basename(words[0]) != "bwrap":
        return words.index("--") + 1 if "--" in words else 1
    at = 1
    while at < len(words) and words[at].startswith("--"):
        if words[at] == "--":
            return at + 1
        at += 1 + _VALUES.get(words[at], 0)
    return at


def sources(words: list[str]) -> list[str]:
    """The paths that bubblewrap does not start without."""
    return [path for flag, path in itertools.pairwise(words) if flag in ("--bind", "--ro-bind", "--dev-bind")]


def variables_set(words: list[str]) -> dict[int, str]:
    """The name of each variable that these words set, by the place of the word that holds its value."""
    found = {at + 2: name for at, (flag, name) in enumerate(itertools.pairwise(words)) if flag == "--setenv"}
    return found | {at: word.partition("=")[0] for at, word in enumerate(words) if _assigns(word)}


def without_secrets(words: list[str], scrubber: Scrubber) -> list[str]:
    secret = {at: name for at, name in variables_set(words).items() if _is_secret(name, words[at:])}
    return [
        (f"{secret[at]}=" * word.startswith(f"{secret[at]}=") + DUMMY) if at in secret else word
        for at, word in enumerate(scrubber.data(words))
    ]


def _is_secret(name: str, rest: list[str]) -> bool:
    return secret_name(name) or any(secret_variable(name, word.removeprefix(f"{name}=")) for word in rest[:1])


def _assigns(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.isidentifier()
