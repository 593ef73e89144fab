"""Tell an agent's command line into its harness, its arguments and its prompt."""

import itertools
import os
import re
from dataclasses import dataclass
from enum import Enum, auto

from guard.config.paths import expand
from guard.config.secrets import Scrubber

PROGRAMS = {"hermes": "hermes", "codex": "codex", "claude": "claude-code", "gemini": "gemini"}
PROMPT_FLAGS = ("-p", "--print", "--prompt")
_PACKAGES = re.compile(r"@(?:openai/(codex)|anthropic-ai/(claude)-code|google/(gemini)-cli)(@.*)?")
_WRAPPERS = {
    "env", "timeout", "flock", "nice", "ionice", "nohup", "chronic", "cronic", "setsid", "stdbuf", "time",
    "exec", "command", "npx", "bunx", "run-one", "systemd-cat", "caffeinate", "guard", "node",
}  # fmt: skip
_SUBCOMMANDS = {"codex": ("exec", "e", "resume", "review")}
# The arguments that make a launch headless. "<" is a prompt on standard input, and "*" is any prompt.
_HEADLESS = {
    "codex": ("exec", "e", "review"),
    "claude-code": ("-p", "--print", "<"),
    "gemini": ("-p", "--prompt", "<", "*"),
}
# Subcommands that run no model.
_UPKEEP = {
    "codex": ("login", "logout", "mcp", "completion", "features", "apply", "sandbox", "update", "help"),
    "claude-code": (
        "update",
        "upgrade",
        "install",
        "doctor",
        "mcp",
        "plugin",
        "config",
        "auth",
        "setup-token",
    ),
    "gemini": ("mcp", "extensions", "extension", "skills", "hooks"),
    "hermes": ("update", "version", "doctor", "status", "backup"),
}
# Any other flag is taken to have a value. An unknown switch then keeps the prompt among the arguments,
# which shows; the opposite guess would drop a flag's value, and with it perhaps a permission.
_SWITCHES = {
    "codex": (
        "--skip-git-repo-check", "--json", "--experimental-json", "--full-auto", "--yolo", "--oss",
        "--ephemeral", "--last", "--all", "--ignore-user-config", "--ignore-rules", "--strict-config",
        "--approve-for-me", "--worktree", "--no-alt-screen", "--search",
    ),
    "claude-code": (
        "-p", "--print", "--verbose", "--bare", "-c", "--continue", "--strict-mcp-config", "--fork-session",
        "--no-session-persistence", "--include-partial-messages", "--disable-slash-commands", "--chrome",
        "--no-chrome", "--allow-dangerously-skip-permissions", "--ide",
    ),
    "gemini": ("-p", "--prompt", "-y", "--yolo", "-s", "--sandbox", "-d", "--debug", "--skip-trust"),
}  # fmt: skip
_LISTS = {
    "claude-code": (
        "--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools", "--tools",
        "--add-dir", "--mcp-config", "--betas",
    ),
    "gemini": ("--allowed-tools", "--allowed-mcp-server-names", "--include-directories", "--policy", "-e"),
}  # fmt: skip


class Use(Enum):
    JOB = auto()
    UPKEEP = auto()
    UNCLEAR = auto()


@dataclass(frozen=True)
class Launch:
    harness: str
    program: str
    args: list[str]
    """Without the prompt, and with secrets replaced."""
    prompt: str
    env: dict[str, str]
    """Assignments that come before the program."""

    def use(self, fed: bool = False) -> Use:
        """What it is started for. `fed` says that it has standard input. The gate must compare every use."""
        if {"--version", "--help", "-h"} & set(self.args) or self.args in (["-v"], ["-V"]):
            return Use.UPKEEP
        headless = set(_HEADLESS.get(self.harness, ()))
        if headless & set(self.args):
            return Use.JOB
        first = (self.prompt.split() if headless else self.args)[:1]
        if set(first) & set(_UPKEEP.get(self.harness, ())):
            return Use.UPKEEP
        prompted = (fed and "<" in headless) or (self.prompt and "*" in headless)
        return Use.JOB if prompted or not headless else Use.UNCLEAR

    def workdir(self, home: str, cwd: str) -> str:
        """Codex can be told to work elsewhere than it starts."""
        words = [part for word in self.args for part in word.split("=", 1)] if self.harness == "codex" else []
        moved = [value for flag, value in itertools.pairwise(words) if flag in ("-C", "--cd")]
        return expand(moved[-1], home, cwd) if moved else cwd


def find_launch(words: list[str]) -> Launch | None:
    """The agent that a simple command starts, directly or through wrappers such as `timeout`."""
    env, wrapped = {}, False
    for number, word in enumerate(words):
        package = _PACKAGES.fullmatch(word)
        name = next(filter(None, package.groups())) if package else os.path.basename(word)
        before = [os.path.basename(each) for each in words[max(0, number - 2) : number]]
        # The lock file of `flock` and the job of `guard gate` are often named after the agent.
        operand = "gate" in before[-1:] or (before[:1] == ["flock"] and before[-1].startswith("-"))
        if assigned := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", word, re.DOTALL):
            env[assigned[1]] = assigned[2]
        elif name in PROGRAMS and not (operand or before[-1:] == ["flock"]):
            args, prompt = split_prompt(PROGRAMS[name], words[number + 1 :])
            return Launch(PROGRAMS[name], name if package else word, args, prompt, env)
        elif name == "command" and words[number + 1 : number + 2] in (["-v"], ["-V"]):
            break
        elif name in _WRAPPERS:
            wrapped = True
        elif not wrapped:
            break
    return None


def split_prompt(harness: str, words: list[str]) -> tuple[list[str], str]:
    if harness not in _SWITCHES:
        return Scrubber().data(words), ""
    args: list[str] = []
    prompt: list[str] = []
    flag = ""
    for number, word in enumerate(words):
        if word == "--":
            prompt += words[number + 1 :]
            break
        if word.startswith("--prompt="):
            args.append("--prompt")
            prompt.append(word.partition("=")[2])
        elif re.match(r"--?[A-Za-z]", word):
            args.append(word)
            whole = "=" in word or (word[1] != "-" and len(word) > 2) or word.startswith("--dangerously-")
            flag = "" if whole or word in _SWITCHES[harness] else word
        elif flag or (word in _SUBCOMMANDS.get(harness, ()) and not prompt):
            args.append(word)
            flag = flag if flag in _LISTS.get(harness, ()) else ""
        else:
            prompt.append(word)
    return Scrubber().data(args), " ".join(prompt)
