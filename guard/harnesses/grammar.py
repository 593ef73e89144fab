"""How one harness's command line is told into its arguments and its prompt."""

import itertools
import re
from collections.abc import Container
from dataclasses import dataclass


@dataclass(frozen=True)
class LaunchGrammar:
    """A flag that is not listed is taken to have a value.

    An unknown switch then keeps the prompt among the arguments, which shows. The opposite guess would drop a flag's
    value, and with it perhaps a permission.
    """

    variables: tuple[str, ...]
    """The starts of the names of variables that the harness takes as policy."""
    settings: tuple[str, ...] = ()
    """The same for others that it reads, such as those that choose its provider."""
    text_flags: tuple[str, ...] = ()
    """Those that take a password, a prompt or a title, though their names do not say so."""
    headless: tuple[str, ...] = ()
    """Words that make a launch a job, with nobody at the terminal. With none listed, every launch is one."""
    headless_when_fed: bool = False
    """So does a prompt on standard input."""
    headless_when_prompted: bool = False
    """So does any prompt."""
    upkeep: tuple[str, ...] = ()
    """Subcommands that run no model."""
    subcommands: tuple[str, ...] = ()
    switches: tuple[str, ...] = ()
    """Flags that take no value."""
    lists: tuple[str, ...] = ()
    """Flags that take every word up to the next flag."""
    prompt_flags: tuple[str, ...] = ()
    """Switches that only say that a prompt follows."""
    workdir_flags: tuple[str, ...] = ()
    works_in_pwd: bool = False
    """It takes its folder from the variable PWD, which `env -C` leaves as it was."""
    acts_on_prompt: bool = False
    """Before any model sees the prompt, a first word such as `/deploy` starts a skill, and `@PATH` adds that file."""
    record_flags: tuple[str, ...] = ()
    """Their values only name a run or its log, and may differ from run to run."""
    output_flags: tuple[str, ...] = ()
    """Those of them whose value is a file. The harness writes it outside any sandbox."""
    prompt_joint: str = ""
    """The word that joins several prompts. It acts on each."""
    attaches_any_name: bool = False
    """It takes no `@` for that, and fetches each address too."""
    takes_prompt: bool = True

    def without_records(self, args: list[str], kept: Container[str]) -> list[str]:
        """Less each such flag with its value, unless the flag is among `kept`."""
        dropped = [flag for flag in self.record_flags if flag not in kept]
        return [
            word
            for before, word in itertools.pairwise(["", *args])
            if word.partition("=")[0] not in dropped and (before not in dropped or word.startswith("-"))
        ]

    def split(self, words: list[str]) -> tuple[list[str], str]:
        if not self.takes_prompt:
            return words, ""
        args: list[str] = []
        prompt: list[str] = []
        flag = ""
        for number, word in enumerate(words):
            name, equals, value = word.partition("=")
            if word == "--":
                prompt += words[number + 1 :]
                break
            if equals and name in self.prompt_flags:
                args.append(name)
                prompt.append(value)
            elif re.match(r"--?[A-Za-z]", word):
                args.append(word)
                whole = equals or (word[1] != "-" and len(word) > 2) or word.startswith("--dangerously-")
                flag = "" if whole or word in (*self.switches, *self.prompt_flags) else word
            elif flag or (word in self.subcommands and not prompt):
                args.append(word)
                flag = flag if flag in self.lists else ""
            else:
                prompt.append(word)
        return args, " ".join(prompt)
