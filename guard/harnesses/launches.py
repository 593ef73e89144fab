"""Tell an agent's command line into its harness, its arguments and its prompt."""

import itertools
import os
import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from guard.harnesses.mentions import mentioned_paths
from guard.harnesses.packages import Npm
from guard.harnesses.record import Harness
from guard.harnesses.registry import HARNESSES
from guard.harnesses.sandboxes import SANDBOXES, own_words, without_secrets
from guard.policy.arguments import without_passwords
from guard.policy.paths import expand
from guard.policy.secrets import Scrubber

PROGRAMS = {each.package.program: each for each in HARNESSES.values() if each.package}
_WRAPPERS = {
    "env", "timeout", "flock", "nice", "ionice", "nohup", "chronic", "cronic", "setsid", "stdbuf", "time",
    "exec", "command", "npx", "bunx", "run-one", "systemd-cat", "caffeinate", "guard", "node",
}  # fmt: skip


class Use(Enum):
    JOB = auto()
    UPKEEP = auto()
    UNCLEAR = auto()


@dataclass(frozen=True)
class Launch:
    harness: Harness
    program: str
    args: list[str]
    """Without the prompt, and with secrets replaced."""
    prompt: str
    env: dict[str, str]
    """Assignments that come before the program."""
    wrapper: tuple[str, ...] = ()
    """The words from a sandbox up to the program, with secrets replaced."""
    real_args: list[str] = field(default_factory=list, repr=False)
    fed: str = field(default="", repr=False)
    """Its standard input, which it adds to its prompt."""

    def use(self, fed: bool = False) -> Use:
        """What it is started for. `fed` says that it has standard input. The gate must compare every use."""
        if {"--version", "--help", "-h"} & set(self.args) or self.args in (["-v"], ["-V"]):
            return Use.UPKEEP
        grammar = self.harness.launch
        if set(grammar.headless) & set(self.args):
            return Use.JOB
        if set((self.prompt.split() if grammar.takes_prompt else self.args)[:1]) & set(grammar.upkeep):
            return Use.UPKEEP
        prompted = (fed and grammar.headless_when_fed) or (self.prompt and grammar.headless_when_prompted)
        return Use.JOB if prompted or not grammar.headless else Use.UNCLEAR

    @property
    def slash_command(self) -> str:
        found = re.match(r"[\s\ufeff]*(/[\w:-]+)(\s|$)", self.prompt or self.fed)
        return found[1] if found and self.harness.launch.acts_on_prompt else ""

    @property
    def chains_a_command(self) -> bool:
        joint = self.harness.launch.prompt_joint
        return bool(
            joint and re.search(rf"\s{re.escape(joint)}\s+/[\w:-]+(\s|$)", f"{self.prompt}\n{self.fed}")
        )

    def attached(self, home: str, workdir: str) -> list[str]:
        """The files that its prompt may have the harness read."""
        text = f"{self.prompt}\n{self.fed}" if self.harness.launch.acts_on_prompt else ""
        if self.harness.launch.attaches_any_name:
            marked = re.sub(r"[^\s'\"`(]+", r"@\g<0>", text)
            return list(filter(os.path.isfile, mentioned_paths(marked, home, workdir)))
        return list(filter(os.path.exists, mentioned_paths(text, home, workdir)))

    @property
    def fetched(self) -> list[str]:
        """The hosts that its prompt has the harness fetch from."""
        text = f"{self.prompt}\n{self.fed}" if self.harness.launch.attaches_any_name else ""
        return re.findall(r"(?i)https?://(?:[^\s/]*@)?([\w.-]*\w)", text)

    def workdir(self, home: str, cwd: str) -> str:
        """A harness can be told to work elsewhere than it starts."""
        words = [part for word in self.args for part in word.split("=", 1)]
        moved = [
            value for flag, value in itertools.pairwise(words) if flag in self.harness.launch.workdir_flags
        ]
        return expand(moved[-1], home, cwd) if moved else cwd


def find_launch(words: list[str], script: bool = False) -> Launch | None:
    """The agent that a simple command starts, directly or through wrappers such as `timeout`.

    `script` says that the first word is known to start the others in a sandbox.
    """
    env, wrapped, start, skipped = {}, False, len(words), 0
    for number, word in enumerate(words):
        if number < skipped:
            continue
        name = program_named(word)
        before = [os.path.basename(each) for each in words[max(0, number - 2) : number]]
        # The lock file of `flock` and the job of `guard gate` are often named after the agent.
        operand = "gate" in before[-1:] or (before[:1] == ["flock"] and before[-1].startswith("-"))
        if assigned := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", word, re.DOTALL):
            env[assigned[1]] = assigned[2]
        elif name in PROGRAMS and not (operand or before[-1:] == ["flock"]):
            launch = launch_of(PROGRAMS[name], _from_package(word) or word, words[number + 1 :], env)
            return replace(launch, wrapper=tuple(without_secrets(words[start:number], Scrubber())))
        elif name in SANDBOXES or (script and not number):
            wrapped, start = True, min(start, number)
            skipped = number + own_words(words[number:])
        elif name == "command" and words[number + 1 : number + 2] in (["-v"], ["-V"]):
            break
        elif name in _WRAPPERS:
            wrapped = True
        elif not wrapped:
            break
    return None


def launch_of(
    harness: Harness, program: str, words: list[str], env: dict[str, str], hide: bool = True
) -> Launch:
    args, prompt = harness.launch.split(words)
    shown = without_passwords(args, harness.launch.text_flags) if hide else args
    return Launch(harness, program, shown, prompt, env, real_args=args)


def program_named(word: str) -> str:
    return _from_package(word) or os.path.basename(word)


def _from_package(word: str) -> str:
    """The program of an npm package, as `npx` is given it."""
    name = re.sub(r"(?<=.)@.*", "", word)
    packages = (each.package for each in PROGRAMS.values() if isinstance(each.package, Npm))
    return next((package.program for package in packages if package.name == name), "")
