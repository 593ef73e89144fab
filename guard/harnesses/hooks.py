"""The operator's own code that a harness runs, such as hooks and plugins. It runs for real in a chamber."""

import os
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from guard.harnesses.confined_hosts import host_list_in
from guard.harnesses.dotenv import read_env
from guard.harnesses.hook_programs import COMPUTED, FOREIGN, SCRIPTS, Why, hook_programs
from guard.harnesses.logins.files import is_unchanged, read_relay, relays_in
from guard.harnesses.named_files import code_beside, lists_of, project_code
from guard.harnesses.programs import Kind, has_shebang, kind_of, of_system
from guard.harnesses.python_modules import editable_projects, is_python, own_code, started_modules
from guard.policy.boundary import NEW
from guard.policy.declared import Caveat, Unseen
from guard.policy.dummies import has_pin
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand, file_for
from guard.policy.reading import MAX_BYTES
from guard.policy.secrets import Scrubber
from guard.policy.shell import Command
from guard.text import short_id

_OUTPUT = (".log", ".jsonl", ".db", ".sqlite", ".db-wal", ".db-shm", ".pyc", ".pid", ".lock")
_KEYS = (".pem", ".key", ".p12", ".pfx")
# Only the usual endings, since code is full of dotted names.
_HOST = re.compile(
    r"(?<![\w.@-])(?:[a-z0-9-]{1,63}\.){1,5}(?:com|org|net|io|dev|ai|cn|co|internal)(?![\w.(-])"
)
_MOST_NAMES = 30
_OTHER_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".lua", ".php")
_OTHER_LANGUAGE = re.compile(rb"#!.*\b(node|bun|deno|tsx|ruby|perl)\b")
_ASSIGNMENT = re.compile(r"""(?m)^(\s*(?:export )?(\w+)=["']?)([^\s"'`$;&|]+)""")


@dataclass
class Code:
    files: dict[str, bytes] = field(default_factory=dict)
    executables: set[str] = field(default_factory=set)
    mounts: set[str] = field(default_factory=set)
    commands: list[str] = field(default_factory=list)
    """Files that a hook command names, there or not: a job that can write one owns the hook."""
    lines: list[str] = field(default_factory=list)
    """The hook commands themselves."""
    bystanders: list[str] = field(default_factory=list)
    """Those of them that cannot refuse or allow a call."""
    wrappers: list[str] = field(default_factory=list)
    """Programs of the operator's that the harness runs its commands through. They may confine those commands."""
    unresolved: list[Caveat] = field(default_factory=list)
    """Programs of hooks that could not be found, and so may be missing from a chamber."""
    relays: list[str] = field(default_factory=list)
    """The files of each relay for logins. They are ours, so what they start is known."""
    hosts: list[str] = field(default_factory=list)
    """Those that a confined shell lets through."""
    missing: list[str] = field(default_factory=list)
    """Programs of hooks that the real job lacks too."""
    modules: list[str] = field(default_factory=list)
    """What the hooks' scripts load of the operator's own code, and the lists that they decide by."""
    plugged: set[str] = field(default_factory=set)
    """Paths that only a plugin brings in."""
    started: list[Command] = field(default_factory=list)
    """Each command of the hooks and of their shell scripts."""
    sourced: list[str] = field(default_factory=list)
    """Files of settings that those scripts source. No chamber has them."""
    written: set[str] = field(default_factory=set)
    """Files that those scripts write. They change with every run, so they cannot be locked."""
    projects: list[str] = field(default_factory=list)
    """The operator's folders that their Python interpreters import from."""
    folders: list[str] = field(default_factory=list)
    """Those in which a new file would be run or imported too."""
    computed: list[str] = field(default_factory=list)
    """What they run that only a real run would name."""
    confined: dict[str, list[str]] = field(default_factory=dict)
    """By the path of a confined shell, the hooks that go through it."""
    only_confined: set[str] = field(default_factory=set)
    """Files that only those hooks run."""

    @property
    def loaded(self) -> list[str]:
        """The modules, and a new file in each of those folders."""
        return [*self.modules, *self.relays, *(f"{folder}/{NEW}" for folder in dict.fromkeys(self.folders))]

    @property
    def warnings(self) -> list[str]:
        absent = [path for path in self.commands if path not in self.files and path not in self.mounts]
        return [
            f"A hook names {name}, which does not exist." for name in dict.fromkeys(absent + self.missing)
        ]

    @property
    def hook_names(self) -> list[str]:
        """Each command by its program and its first script, without the arguments, which may hold a password."""
        named = []
        for program, *arguments in filter(None, map(str.split, self.lines)):
            scripts = [word for word in arguments if word.strip("'\"").endswith(SCRIPTS)][:1]
            words = scripts if "=" in program else [program, *scripts]
            named.append(" ".join(os.path.basename(word.strip("'\"")) for word in words) or "a command")
        return list(dict.fromkeys(named))

    @property
    def hook_text(self) -> str:
        scripts = (self.files.get(path, b"") for path in dict.fromkeys(self.commands + self.modules))
        return "\n".join(
            [*self.lines, *(data.decode(errors="replace") for data in scripts if b"\0" not in data)]
        )

    @property
    def deciding_text(self) -> str:
        """Of all that may refuse a call in words of its own: hooks, plugins, and the lists that they read."""
        plugins = (
            data for path, data in self.files.items() if path.endswith(SCRIPTS) and path not in self.wrappers
        )
        return "\n".join([self.hook_text, *(data.decode(errors="replace") for data in plugins)]).strip()

    def named_paths(self, home: str) -> list[str]:
        """Those under the home. A hook that confines a job names what it lets through.

        A file may be the hook's own log, which gets every call's canary. So a longer name stands for it.
        """
        found = re.findall(
            rf"(?:~|\$HOME|\$\{{HOME\}}|{re.escape(home)})/([\w.@/-]{{1,200}})", self.hook_text
        )
        paths = dict.fromkeys(expand(name.strip("/").rstrip("."), home, home) for name in found)
        named = [path for path in paths if path not in self.commands][:_MOST_NAMES]
        return [f"{path}.{NEW}" if file_for(path, NEW) == path else path for path in named]

    def named_hosts(self) -> list[str]:
        """A hook may let these through. An argument of one that decides nothing may rather be a password."""
        text = replace(self, lines=[line for line in self.lines if line not in self.bystanders]).hook_text
        return [*self.hosts, *list(dict.fromkeys(_HOST.findall(text.replace("\\.", "."))))[:_MOST_NAMES]]

    def add_folder(self, job_files: JobFiles, folder: str, scrubber: Scrubber) -> None:
        for path in job_files.files(folder):
            if self.takes(path):
                self.add_file(job_files, path, scrubber)

    @staticmethod
    def takes(path: str) -> bool:
        """Of a folder of code, all but what the code writes, and keys."""
        return not path.endswith((*_OUTPUT, *_KEYS))

    def add_command(
        self,
        job: Job,
        job_files: JobFiles,
        command: str,
        base: str,
        scrubber: Scrubber,
        exported: dict[str, str] | None = None,
        decides: bool = False,
    ) -> None:
        """Take along what a hook's command runs, and what its scripts go on to run.

        A hook that `decides` on tool calls also brings the data that it reads, since that is policy.
        """
        first_command, first_module = len(self.commands), len(self.modules)
        self.lines.append(scrubber.text(command))
        self.bystanders += [] if decides else self.lines[-1:]
        if has_pin(command):
            self._note(with_hidden_word(command))
        found = hook_programs(job, job_files, command, base, exported or {})
        self.mounts |= found.binaries
        self.missing += map(scrubber.text, found.missing)
        for word, why in found.unresolved.items():
            self._note(_unresolved(scrubber.text(word), why))
        self.computed += [scrubber.text(word) for word, why in found.unresolved.items() if why is COMPUTED]
        self.folders += found.folders
        self.started += found.commands
        self.sourced += found.sourced
        self.written |= set(found.written)
        for each in (each for each in found.commands if re.search(r"\bpython[\d.]*$", each.words[0])):
            python = job_files.which(each.words[0], each.env.get("PATH", "").split(":"))
            self.projects += editable_projects(python or expand(each.words[0], job.home, each.cwd), job.home)
            found.files += started_modules(job_files, each, self.projects)
        for path in found.files:
            self.commands.append(path)
            self.add_file(job_files, path, scrubber)
            self.add_imports(job, job_files, path, base, scrubber, exported)
        for path in (path for each in found.commands for path in project_code(job, base, each)):
            self.add_loaded(job_files, [path], scrubber)
        if decides:
            scripts = [*self.commands[first_command:], *self.modules[first_module:]]
            texts = {"": command} | {path: os.fsdecode(self.files.get(path, b"")) for path in scripts}
            given = [
                *found.inputs,
                *(os.path.join(c.cwd, word) for c in found.commands for word in c.words[1:]),
            ]
            self.add_loaded(job_files, set(lists_of(job, base, texts, given)) - self.written, scrubber)

    def add_confined(self, job_files: JobFiles, shell: str, inside: "Code", scrubber: Scrubber) -> None:
        """Take along a confined shell and the files of a hook in it. What the hook starts is left to the surveyor."""
        self.only_confined |= inside.files.keys() - self.files.keys()
        self.files |= inside.files
        self.executables |= inside.executables
        self.mounts |= inside.mounts
        self.commands += [shell, *inside.commands]
        self.modules += inside.modules
        self.lines += inside.lines
        self.bystanders += inside.bystanders
        self.confined.setdefault(shell, []).extend(os.path.basename(each.words[0]) for each in inside.started)
        self.add_file(job_files, shell, scrubber)

    def add_loaded(self, job_files: JobFiles, paths: Collection[str], scrubber: Scrubber) -> None:
        for path in sorted(path for path in paths if path not in self.files and path not in self.sourced):
            self.modules.append(path)
            self.add_file(job_files, path, scrubber)

    def add_sourced(self, job_files: JobFiles, scrubber: Scrubber) -> None:
        """Lock and protect the files that scripts source. A key in one may rotate, as one in `.env` may."""

        def without_credential(line: re.Match[str]) -> str:
            return f"{line[1]}{scrubber.variable(line[2], line[3], lambda _: True)}"

        for path in self.sourced:
            data = None if path in self.written else job_files.read(path)
            text = _ASSIGNMENT.sub(without_credential, os.fsdecode(data or b""))
            self.files[path] = scrubber.file(os.fsencode(text))
            self.commands.append(path)

    def add_imports(
        self,
        job: Job,
        job_files: JobFiles,
        path: str,
        base: str,
        scrubber: Scrubber,
        exported: dict[str, str] | None = None,
    ) -> None:
        """Take along the operator's own code that one of the files imports or starts."""
        source = self.files.get(path, b"")
        if not is_python(path, source) and (_OTHER_LANGUAGE.match(source) or path.endswith(_OTHER_SCRIPTS)):
            for module in code_beside(path, os.fsdecode(source)):
                if module not in self.modules and module != path:
                    self.modules.append(module)
                    self.add_file(job_files, module, scrubber)
                    self.add_imports(job, job_files, module, base, scrubber, exported)
        if named := re.match(rb"#! ?(?:/usr/bin/env )?((?:/\S+/)?python[\d.]*)\s", source):
            self.projects += editable_projects(job.which(os.fsdecode(named[1])) or "", job.home)
        own = own_code(job_files, path, source, [job.home, base], list(dict.fromkeys(self.projects)))
        self.folders += own.folders
        for module in own.modules:
            self.modules.append(module)
            if module not in self.files:
                self.add_file(job_files, module, scrubber)
        for started in (each for each in own.started if each not in self.commands):
            self.add_command(job, job_files, shlex.quote(started), base, scrubber, exported)

    def add_shell(self, job: Job, job_files: JobFiles, scrubber: Scrubber) -> None:
        """A harness finds its shell on the job's PATH, where a script may stand before the system's."""
        if not job.table.image and (found := job_files.which("bash", job.path)):
            self.add_wrapper(job_files, found, scrubber)

    def add_wrapper(self, job_files: JobFiles, path: str, scrubber: Scrubber) -> bool:
        """Whether the path is such a program."""
        readable = path in job_files.overlay or (os.path.isfile(path) and os.access(path, os.R_OK))
        if not (readable and job_files.executable(path)):
            return False
        kind = kind_of(job_files, path)
        if kind is Kind.LINUX:
            self.mounts.add(path)
        elif kind is Kind.FOREIGN and not of_system(path):
            fact = f"The job's commands run through {path}, {FOREIGN.clause}. The chamber went without it."
            self._note(Caveat(Unseen.PROGRAM, f"shell:{path}", fact, FOREIGN.fix))
        elif kind is Kind.TEXT and has_shebang(job_files, path) and path not in self.wrappers:
            self.wrappers.append(path)
            self.add_file(job_files, path, scrubber)
            for relay in relays_in(self.files.get(path, b"")):
                self.add_relay(job_files, relay)
            if listed := host_list_in(self.files.get(path, b"")):
                self.hosts += listed.hosts
                self.mounts.update(listed.code)
        return path in self.wrappers

    def add_relay(self, job_files: JobFiles, program: str) -> None:
        files = read_relay(job_files, program)
        self.files |= files
        self.relays += files
        self.executables |= {path for path in files if job_files.executable(path)}
        if not is_unchanged(files, program):
            fact = f"{program} uses your login for the job, and is not as `guard suggest` writes it."
            self._note(
                Caveat(Unseen.PROGRAM, f"relay:{program}", fact, "Run `guard suggest` to write it again.")
            )

    def add_file(self, job_files: JobFiles, path: str, scrubber: Scrubber) -> None:
        if os.path.isfile(path) and os.path.getsize(path) > MAX_BYTES and job_files.executable(path):
            self.mounts.add(path)
        elif (data := job_files.read(path)) is not None:
            if os.path.basename(path).startswith(".env"):
                data = read_env(data, job_files.name(path), scrubber, lambda _: False).text.encode()
            self.files[path] = scrubber.file(data)
            self.plugged.discard(path)
            self.only_confined.discard(path)
            if job_files.executable(path):
                self.executables.add(path)

    def _note(self, caveat: Caveat) -> None:
        self.unresolved += [] if caveat in self.unresolved else [caveat]


def _unresolved(word: str, why: Why) -> Caveat:
    fact = f"A hook runs {word}, {why.clause}. The chamber may have gone without it."
    return Caveat(Unseen.PROGRAM, f"hook:{word}", fact, why.fix)


def with_hidden_word(command: str) -> Caveat:
    """The word may decide what the hook lets through, or what it runs."""
    fact = (
        f"guard.toml has a dummy in the hook that runs {command.split()[0]}, so the real hook was not tried."
    )
    fix = (
        "Put back each word of `args` or `wrapper` that is no password, or move the hook to a settings file."
    )
    return Caveat(Unseen.PROGRAM, f"hidden-word:{short_id(command)}", fact, fix)
