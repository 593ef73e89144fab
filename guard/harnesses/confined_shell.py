"""A `bash` that enters bubblewrap, for a harness that finds its shell on the PATH and has no sandbox of its own."""

import base64
import os
import re
import shlex
import struct
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from guard.core.places import outermost
from guard.harnesses.caches import CACHE_VARIABLES, cache_files, cache_variables
from guard.harnesses.confined_hosts import INSTALL, WORD, HostList, host_list, list_pattern
from guard.harnesses.hooks import Code
from guard.harnesses.logins.files import THROUGH_RELAY, is_relay
from guard.harnesses.logins.remedy import relay_for, relay_title
from guard.harnesses.remedy import Remedy, Trouble, pinned
from guard.harnesses.sandboxes import own_words
from guard.harnesses.variables import can_pass, certificate_files, settings_of
from guard.policy.git import COMMON_FOLDER, OWN_COMMON_FOLDER
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import scratch_folder, working_folder
from guard.policy.paths import file_for, within
from guard.policy.sensitive import KEPT_BLANK
from guard.policy.system_data import system_tables
from guard.run.chamber.protocol import JSON_FILES, placeholder
from guard.text import short_id, some

FOLDER = "confined-shell"
"""In the harness's own folder, which the shell does not show, and which is on no other program's PATH."""
_SYSTEM_PATH = ["/usr/bin", "/bin", "/usr/local/bin"]
_BWRAP = r"(?:/usr(?:/local)?)?/bin/bwrap"

# A seccomp program for x86-64 and 64-bit Arm. Each row is an operation, where to jump if it holds and if not, and
# its operand.
_LOAD, _EQUALS, _AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_LINK_FILTER = (
    (_LOAD, 0, 0, 4),  # The architecture.
    (_EQUALS, 0, 4, 0xC000003E),  # x86-64
    (_LOAD, 0, 0, 0),  # The system call.
    (_AT_LEAST, 7, 0, 0x40000000),  # x32
    (_EQUALS, 6, 0, 88),  # symlink
    (_EQUALS, 5, 3, 266),  # symlinkat
    (_EQUALS, 0, 4, 0xC00000B7),  # Arm
    (_LOAD, 0, 0, 0),
    (_EQUALS, 2, 0, 36),  # symlinkat
    (_EQUALS, 1, 0, 425),  # io_uring_setup, since a ring can make links too.
    (_RETURN, 0, 0, 0x7FFF0000),  # Allow.
    (_RETURN, 0, 0, 0x00050001),  # EPERM
)
_PACKED = base64.b64encode(b"".join(struct.pack("<HBBI", *row) for row in _LINK_FILTER)).decode()
_NO_LINKS = (
    "# No command may make a symbolic link, since the harness would follow one from outside this shell.",
    f"exec 9< <(/usr/bin/base64 -d <<< {_PACKED}); box+=(--seccomp 9)",
)
_OWN_AUTHOR = "given+=(GIT_CONFIG_COUNT=0)"
_FROM_START_UP = (
    "# Commands cannot see your shell's start-up files, so these variables are taken from them here.",
    'while IFS= read -rd "" pair; do given+=("$pair"); done < <(@@ --ro-bind / / --dev /dev --unshare-pid --as-pid-1 '
    '--chdir ~ /bin/bash -lc \'for file; do . "$file"; done; for name in @@; do [ ! -v $name ] || '
    'printf "%s=%s\\0" "$name" "${!name}" >&3; done\' bash ~/.bashrc @@3>&1 < /dev/null &> /dev/null)',
)
"""They run in a sandbox of their own, so that they change no file and leave no program running."""
_RESULTS = (
    "# The harness saves what its tools return here, for every chat. A command sees only a file that it names.",
    'for file in @@; do [[ $* == *"${file#"$HOME"}"* && -f $file && $file != *index.json ]] && may_read "$file"; done',
)


@dataclass(frozen=True)
class Confinement:
    folder: str
    written: list[str]
    read: list[str]
    kept: list[str]
    """Inside what is written, and read-only."""
    hidden: list[str]
    network: bool
    """Whether commands have all of it."""
    reach: HostList | None = None
    links: bool = True
    """Whether commands may make symbolic links."""
    results: tuple[str, ...] = ()
    """Folders in which the harness leaves a tool's whole answer for the model to read, under a name that it is told."""
    variables: tuple[str, ...] = ()
    """The names of those that commands get, besides the few that every job's do."""
    start_up: tuple[str, ...] = ()
    """The names of those that they get from shell start-up files."""
    start_up_files: tuple[str, ...] = ()
    """Those that the harness runs besides the usual ones."""
    commits: bool = False
    """Whether git may write a repository."""
    git_settings: bool = False
    """Whether git can read all the user's settings. The script's own author would outrank a repository's."""
    caches: Mapping[str, str] = field(default_factory=dict)
    """The job's own, by the variable that leads a program there."""
    scratch: tuple[str, ...] = ()
    """The folder that is made for a job with none of its own."""
    relay: Mapping[str, bytes] = field(default_factory=dict)
    """The files of the relay for the job's logins."""

    @property
    def path(self) -> str:
        return f"{self.folder}/bash"

    def files(self) -> dict[str, bytes]:
        """Only a file that is there can be kept read-only, so a missing one is made."""
        missing = (path for path in self.kept if not os.path.lexists(path) and file_for(path, "any") == path)
        made = {path: placeholder(path) if path.endswith(JSON_FILES) else KEPT_BLANK for path in missing}
        common = (
            path
            for path in self.kept
            if path.endswith(f"/.git/{COMMON_FOLDER}") and not os.path.lexists(path)
        )
        made |= {**cache_files([*self.caches.values(), *self.scratch]), **self.relay}
        return made | dict.fromkeys(common, OWN_COMMON_FOLDER) | {self.path: self.script()}

    def script(self) -> bytes:
        places = [("may_read", path) for path in (*system_tables(), *self.read)]
        places += [
            ("may_write", path) for path in (*self.written, *pinned([*self.kept, *self.hidden], self.written))
        ]
        places += [*(("keep", path) for path in self.kept), *(("hide", path) for path in self.hidden)]
        # A later mount covers an earlier one, so the outermost goes first.
        lines = [f"{how} {shlex.quote(path)}" for how, path in sorted(places, key=lambda each: each[1])]
        lines[:0] = [THROUGH_RELAY.replace("@@", shlex.quote(path)) for path in self.relay if is_relay(path)]
        program, names = shlex.quote(bubblewrap() or "/usr/bin/bwrap"), " ".join(sorted(self.start_up))
        if names:
            files = "".join(f"{shlex.quote(path)} " for path in self.start_up_files)
            lines += [_FROM_START_UP[0], _filled(_FROM_START_UP[1].split("@@"), program, names, files)]
        lines += [f"given+=({name}={shlex.quote(folder)})" for name, folder in self.caches.items()]
        lines += [f"pass_on {' '.join(sorted(self.variables))}"] if self.variables else []
        lines += [_OWN_AUTHOR] * self.git_settings
        lines += [git_stand_in()] if self.commits and self.hidden else []
        lines += [] if self.links else _NO_LINKS
        saved = " ".join(f"{shlex.quote(folder)}/*" for folder in self.results)
        lines += [line.replace("@@", saved) for line in _RESULTS if saved]
        values = {
            "FOLDER": shlex.quote(self.folder),
            "SCRATCH": short_id("confined-shell", self.folder),
            "BWRAP": program,
            "PLACES": "".join(f"{line}\n" for line in (*lines, *["may_connect"] * self.network))
            + (self.reach.lines if self.reach else ""),
        }
        return "".join(values[part] if number % 2 else part for number, part in enumerate(_parts())).encode()


def is_confined_shell(script: bytes) -> bool:
    """Whether every command enters the same sandbox. Another script may confine some commands and not others."""
    text = script.decode(errors="replace")
    return is_ours(text) or _only_enters_bubblewrap(text)


def _only_enters_bubblewrap(script: str) -> bool:
    # Late, since tree-sitter takes time to load and `verify` runs before every job.
    from guard.policy.shell.fixed import fixed_words

    words = fixed_words(script) if re.match(r"#!(/usr)?/bin/(env )?(ba|da)?sh( -[eup]+)?\n", script) else []
    while words and re.fullmatch(r"exec|(/usr)?/bin/env|-i|\w+=.*", words[0]):
        words.pop(0)
    return bool(words and re.fullmatch(_BWRAP, words[0])) and own_words(words) == len(words) - 1


def is_ours(script: str) -> bool:
    """With any list of places."""
    folders = rf"{WORD}\*(?: {WORD}\*)*"
    fixed = "|".join(folders.join(map(re.escape, lines[1].split("@@"))) for lines in (_NO_LINKS, _RESULTS))
    fixed += "|" + _filled(
        map(re.escape, _FROM_START_UP[1].split("@@")), _BWRAP, r"\w+(?: \w+)*", f"(?:{WORD} )*"
    )
    listed = rf"(?:may_read|may_write|keep|hide) {WORD}|pass_on(?: \w+)+|may_connect|{re.escape(_OWN_AUTHOR)}"
    listed += rf"|given\+=\((?:{'|'.join(CACHE_VARIABLES.values())})={WORD}\)|"
    listed += WORD.join(map(re.escape, THROUGH_RELAY.split("@@")))
    places = rf"(?:(?:{listed}|{fixed}|{re.escape(git_stand_in())}|#.*)?\n)*(?:{list_pattern()})?"
    slots = {"FOLDER": WORD, "SCRATCH": WORD, "BWRAP": _BWRAP, "PLACES": places}
    text = "".join(slots[part] if n % 2 else re.escape(part) for n, part in enumerate(_parts()))
    return bool(re.fullmatch(text, script))


def _filled(parts: Iterable[str], *blanks: str) -> str:
    return "".join(part + blank for part, blank in zip(parts, (*blanks, ""), strict=True))


def refuses_links(code: Code) -> bool:
    return any(_NO_LINKS[1].encode() in code.files.get(path, b"") for path in code.wrappers)


def _parts() -> list[str]:
    """The script's text, and the names of its blanks, in turn. Jobs have copies, which must still be known."""
    return Path(__file__).with_suffix(".bash").read_text().split("@@")


def git_stand_in() -> str:
    return Path(__file__).with_name("confined_git.bash").read_text().strip()


def bubblewrap() -> str | None:
    """None on a Mac, and wherever it is not installed."""
    return JobFiles().which("bwrap", _SYSTEM_PATH) if sys.platform == "linux" else None


def confinement_for(
    trouble: Trouble, folder: str, workdir: str, network: bool, also: Iterable[str] = ()
) -> Confinement:
    """A shell that needs the `network` gets only the needed hosts, where they can be listed."""
    own = working_folder(trouble.job, trouble.needs, workdir)
    written = outermost([own, *trouble.needed("write"), *trouble.repositories])
    shown = outermost([*trouble.view.own, *(trouble.view.tools if trouble.programs else ()), *also])
    plain = trouble.unlisted | settings_of(trouble.job, trouble.policy)
    shown = outermost([*shown, *certificate_files(plain, trouble.job.home), *trouble.plain_git_settings])
    read = [path for path in shown if not _in_any(path, written) and path != folder]
    idle = {f"{path}/.git" for path in written if os.path.isdir(f"{path}/.git")} - set(trouble.repositories)
    running = (f"{git}/{name}" for git in trouble.repositories for name in ("hooks", "config", COMMON_FOLDER))
    kept = outermost([*trouble.kept_in(written), *idle, *running])
    hidden = trouble.secrets_in([*written, *read])
    kept = [path for path in kept if not _in_any(path, hidden)]
    variables = tuple({*plain, *filter(can_pass, (*trouble.needed("env"), *trouble.used))} - {"PATH", "HOME"})
    reach = listed_hosts(trouble) if network else None
    made = Confinement(folder, written, read, kept, hidden, network and not reach, reach)
    made = replace(made, caches=cache_variables(trouble), relay=relay_for(trouble))
    made = replace(made, scratch=(own,) * (own == scratch_folder(trouble.job)))
    made = replace(made, git_settings=trouble.plain_git_settings == trouble.view.git_settings != [])
    made = replace(made, start_up_files=tuple(trouble.policy.surface.start_up_files))
    made = replace(made, start_up=tuple(trouble.used.intersection(trouble.policy.surface.start_up_settings)))
    return replace(made, variables=variables, commits=bool(trouble.repositories))


def listed_hosts(trouble: Trouble) -> HostList | None:
    """Under `fetch:*`, a job's commands still need only the hosts that are named."""
    job = trouble.job
    found = host_list(trouble.hosts, job.path) if bubblewrap() and not job.table.image else None
    own = [path for path in (trouble.policy.workdir, *trouble.needed("write")) if not within(job.home, path)]
    # The proxy runs outside the sandbox, so a copy that the job could rewrite is of no use.
    return found if found and not any(_in_any(path, own) for path in found.code) else None


def shell_fetches_all(trouble: Trouble) -> bool:
    """Whether a confined shell can reach each needed host and no other, and so do the work of a fetch tool."""
    reach = listed_hosts(trouble)
    return bool(reach and list(reach.hosts) == trouble.hosts)


def no_host_list(harness: str) -> str:
    return (
        f"{harness} has no list of allowed hosts. A confined shell has one, with sandbox-runtime. {INSTALL}"
    )


def first_on_path(trouble: Trouble, user_folder: str, links: bool = True) -> Remedy:
    """For an agent that a crontab line starts: the shell goes in a folder of the job's own, which leads its PATH."""
    job, folder = trouble.job, folder_for(trouble, user_folder)
    confinement = confinement_for(
        trouble, folder, trouble.policy.workdir, network=bool(listed_hosts(trouble))
    )
    confinement = replace(confinement, links=links)
    return Remedy(
        title_of(confinement, trouble),
        lambda job_files: confinement.files(),
        launch={"env": job.table.env | {"PATH": ":".join(dict.fromkeys([folder, *job.path]))}},
        takes="its commands' view of all other files, and of the job's secret variables"
        + "; the making of symbolic links" * (not links),
    )


def folder_for(trouble: Trouble, user_folder: str) -> str:
    return f"{user_folder}/{FOLDER}/{re.sub(r'[^A-Za-z0-9_-]', '_', trouble.job.name)}"


def unconfinable(trouble: Trouble, harness: str) -> str:
    """Why `first_on_path` would not do, or nothing."""
    if not bubblewrap() or trouble.job.table.image:
        return f"{harness}'s rules do not stop a program. Only bubblewrap, on Linux, confines its shell."
    whole = within(trouble.job.home, trouble.policy.workdir)
    return "The job works in its whole home. Start it in a folder of its own." if whole else ""


def title_of(confinement: Confinement, trouble: Trouble) -> str:
    but = f" but {some(confinement.reach.hosts, 9)}" if confinement.reach else ""
    network = "" if confinement.network else f"no network{but} and "
    written, relay = some(map(trouble.short, confinement.written), 9), f"; {relay_title(trouble)}"
    return f"its shell in bubblewrap, with {network}only {written} to write{relay * bool(confinement.relay)}"


def _in_any(path: str, folders: list[str]) -> bool:
    return any(within(path, folder) for folder in folders)
