"""Which words of a job's command line `guard init` may copy into guard.toml.

Most arguments are settings under the harness's own names, and are copied unless they look secret. Four places take any
text of the operator's: prompts, tables of variables, another program's arguments, and commands. A password can stand
anywhere in those, so there a word is copied only if its place, or a form such as a flag's, shows that it is none.
"""

import re
from collections.abc import Callable, Sequence

from guard.policy.credentials import is_switch_or_path
from guard.policy.plain_words import in_plain_place, is_path, is_program, without_url_secrets
from guard.policy.secrets import DUMMY, VARIABLE_REFERENCE, Scrubber

_STRING = r"""(?:"(?:\\.|[^"\\])*"|'[^']*')"""
_IS = r"""["']?\s*[:=]\s*"""
_PROMPT_NAME = r"(?:prompt|instructions|description|title)"
_VARIABLES_NAME = r"\b(?:env|environment|set|\w*[hH]eaders|query_params)"
_SETTING = (
    r"(?:TZ|LANG|LC_\w+|GIT_(?:AUTHOR|COMMITTER)_\w+|TERM"
    r"|\w*(?:PATH|_ENV|_REGION|_LEVEL|_MODE|_MODEL|_PROFILE|_DIR|_HOST))[\"']?\s*[:=]"
)
_PROMPT = re.compile(rf"(?s)(?i:{_PROMPT_NAME}){_IS}(?P<text>{_STRING}|[^\"'{{\[].*)")
_VARIABLE = re.compile(rf"(?s){_VARIABLES_NAME}\.(?!{_SETTING})[\w-]+\s*=\s*(?P<text>{_STRING}|.+)")
_INNER_VARIABLE = re.compile(
    rf"""(?:^|(?<=[\s,=])|(?<=^-e))(?!{_SETTING})[A-Z][A-Z\d_]*=(?P<text>{_STRING}|[^\s,"'()]+(?<!;))"""
)
"""Whatever passes variables on spells them alike, in a flag's value or in a list."""
_VARIABLES = re.compile(rf"{_VARIABLES_NAME}{_IS}\{{(?P<text>(?:{_STRING}|[^{{}}\"'])*)")
_ENTRY = re.compile(rf"(?P<text>(?:{_STRING}|[\w-]+)\s*[:=]\s*{_STRING})")
_VALUE = re.compile(rf"[:=]\s*(?P<text>{_STRING})$")
_ITEMS = rf"(?P<text>(?:{_STRING}|[^\]\"'])*)"
_ARGUMENTS = re.compile(rf"\b(?:args{_IS}\[|(?:notify|command){_IS}\[\s*(?P<program>{_STRING})){_ITEMS}")
_ITEM = re.compile(rf"(?P<text>{_STRING})")
_RULES_ALONE = re.compile(r"""\w\((?P<text>(?:\\.|"[^"]*"|[^()"\\])*)""")
_CHOICES = {"--system": ("full", "short"), "--name": ("random",)}
_LOGIN_FLAGS = ("--login", "--user")
_OPEN_RULE = re.compile(r"(?:^|[ ,=])\w+\(([^()\"]+)$")
_RULES_PROGRAM = re.compile(r"(?i:bash|shell\w*)\((?P<text>[^\s()/=]+)(?=[\s)])")
_PROGRAM_NAME = re.compile(r"[a-z_][a-z_.+-]*[\d.]*(:?\*)?")
_VARIABLES_KEY = re.compile(rf"(?:env_key|_env_var){_IS}(?P<text>{_STRING}|[^\s,}}]+)")
_RULE = re.compile(r"\w\((?P<text>(?:\\.|[^()\"\\])*)")
_AFTER_PROGRAM = re.compile(r"(?s)^[\"']?\S+(?P<text> .*)")
_WORD = re.compile(r"""(?P<text>[a-z][a-z0-9+]*://[^\s"'\\]*|[^\s"'\\()\[\]{},;=|<>`]+)""")

# Flags, small numbers, variables, files, URLs and scoped packages.
_NO_SECRET = re.compile(
    r"-[A-Za-z]{0,2}|--[a-z][a-z-]*|[^a-zA-Z0-9]*|\d{1,3}[smh]?|\+(?:%[A-Za-z][-:_T]?)+"
    rf"|{VARIABLE_REFERENCE}"
    r"|(?:\$\{?\w+\}?|~|\.{0,2}|\*+)/[\w ./*@+-]*|[\w./*-]+\.(?:py|sh|[cm]?js|ts|rb|md|json|toml|ya?ml|txt|csv|log|db)"
    r"|\.?[A-Za-z][a-z_./-]*/\**"
    # The scrubber has taken the login, the query and any long part out of a URL. Other schemes have a token for a host.
    r"|(?:https?|wss?|file|postgres\w*|mysql|rediss?|mongodb\S*?|sqlite|s3|gs)://"
    r"(?!\S*/(?=\w*\d)(?=\w*[A-Za-z])\w{8,}(?![\w.-]))\S*"
    r"|@[a-z0-9-]+/[a-z0-9@.-]+"
)
_PACKAGE = re.compile(r"[a-z0-9_./-]*(?:mcp|server)[a-z0-9_@.:-]*")
_STARTS_COMMAND = re.compile(r"[;|&`]|\$\(|(?<![\w/.-])(?:then|else|do|if)\s|\b(?:ba|z)?sh -l?c\s")
_SENTENCE = re.compile(r"[^\W\d_]+,? (?:[^\W\d_]+,? )*[a-z]+ \S")
_VARIABLE_NAME = re.compile(r"""["']?[A-Z][A-Z0-9_]+["']?""")
_NAMES_VARIABLE = re.compile(r"[\w.-]+\.(?:env_key|\w+_env_var)=[\"']?[A-Z][A-Z_]+[\"']?")


def without_passwords(args: list[str], text_flags: Sequence[str] = ()) -> list[str]:
    """`text_flags` take a password or any text, though their names do not say so."""
    shown: list[str] = []
    for before, word, scrubbed in zip(["", *args], args, Scrubber().data(args), strict=False):
        if re.fullmatch(rf"--[\w-]*{_PROMPT_NAME}", before) and not word.startswith("-"):
            scrubbed = DUMMY
        # A flag that takes a list also takes a prompt that follows it.
        if _is_sentence(word, before) or (before in _LOGIN_FLAGS and ":" in word):
            scrubbed = DUMMY
        flag, _, value = word.partition("=") if word.partition("=")[0] in text_flags else (before, "", word)
        if flag in text_flags and value not in ("", *_CHOICES.get(flag, ())):
            scrubbed = word.removesuffix(value) + DUMMY
        # A rule that lacks its quotes is split at each space.
        if started := _OPEN_RULE.search(" ".join(shown)):
            scrubbed = _command(f"{started[1]} {scrubbed}").removeprefix(f"{started[1]} ")
        shown.append(word if _NAMES_VARIABLE.fullmatch(word) else _only_safe_words(scrubbed))
    return shown


def _is_sentence(word: str, before: str) -> bool:
    """After a flag, several words may be a command. After a flag's value, they are a prompt or more rules."""
    first, *rest = re.sub(r"\w\([^()]*\)", "", word).split() or [""]
    plain = [each for each in rest if each.isalpha() and each.islower()]
    is_prose = bool(plain) and first.isalnum() and (first.istitle() or before[:1] not in ("", "-"))
    return is_prose or bool(_SENTENCE.match(word))


def plain_command(command: str) -> bool:
    """Whether every word of it may be copied."""
    return Scrubber().text(command) == command == _command(command)


def plain_argument(word: str) -> bool:
    """Whether it may be copied from among the arguments of a program that the guard does not know."""
    return _value(word) == word


def plain_variable(name: str, value: str) -> bool:
    return bool(re.match(_SETTING, f"{name}=")) or plain_argument(value)


def without_inner_variables(text: str) -> str:
    return _each(_INNER_VARIABLE, _value, text)


def _only_safe_words(text: str) -> str:
    text = _each(_PROMPT, _hidden, text)
    text = without_inner_variables(_each(_VARIABLE, _value, text))
    text = _each(_VARIABLES, lambda table: _each(_ENTRY, _variable, table), text)
    text = _ARGUMENTS.sub(_arguments, text)
    text = without_url_secrets(text, DUMMY)
    text = _each(_RULES_PROGRAM, _program, text)
    text = _each(_VARIABLES_KEY, lambda name: name if _VARIABLE_NAME.fullmatch(name) else _hidden(name), text)
    if re.match(r"[\w,* ]*\w\(", text):
        return _each(_RULES_ALONE, _command, text)
    return _each(_RULE, _command, _each(_ITEM, _string, text))


def _program(word: str) -> str:
    """A rule may start with a password in place of a program, to deny each command that has it."""
    bare = word.removesuffix(":*").strip("*")
    if not bare or _PROGRAM_NAME.fullmatch(word) or is_program(bare):
        return word
    return word.replace(bare, DUMMY)


def _variable(entry: str) -> str:
    return entry if re.match(rf"[\"']?{_SETTING}", entry) else _each(_VALUE, _value, entry)


def _arguments(found: re.Match[str]) -> str:
    """Another program's arguments. A server's list does not name its program, and may start with a package."""
    before = [(found["program"] or "server").strip("\"'")]

    def argument(item: str) -> str:
        word, first = item.strip("\"'"), all(each == "-y" for each in before[1:])
        # What follows `-c` or `-m` may be code, and a check must see what that runs.
        is_code = (re.fullmatch(r"-l?[cem]", before[-1]) and " " in word) or (
            before[1:] == ["-m"] and in_plain_place(word, ["python", "-m"])
        )
        is_package = first and not found["program"] and _PACKAGE.fullmatch(word)
        shown = item if is_code or is_package else _value(item, before)
        before.append(word)
        return shown

    return found[0].removesuffix(found["text"]) + _each(_ITEM, argument, found["text"])


def _string(text: str) -> str:
    """A string with a space in it is a command, unless it is a rule or a path."""
    whole_path = re.fullmatch(r"[\"']~?/[\w ./-]*/[\w.-]*[\"']", text) and " -" not in text
    return text if whole_path or re.match(r"[\"']\w+\(", text) else _command(text)


def _command(text: str) -> str:
    def arguments(rest: str) -> str:
        program = text.removesuffix(rest).strip("\"'")
        return _WORD.sub(lambda word: _commands_word(word[0], program + rest[: word.start()]), rest)

    return _each(_AFTER_PROGRAM, arguments, text)


def _each(pattern: re.Pattern[str], shown: Callable[[str], str], text: str) -> str:
    """Change the group `text` of each match."""

    def changed(found: re.Match[str]) -> str:
        return (
            text[found.start() : found.start("text")]
            + shown(found["text"])
            + text[found.end("text") : found.end()]
        )

    return pattern.sub(changed, text)


def _hidden(text: str) -> str:
    quote = text[0] if text[0] in "\"'" else ""
    return f"{quote}{DUMMY}{quote}"


def _value(text: str, before: Sequence[str] = ()) -> str:
    bare = text.strip("\"'")
    flag, _, value = bare.partition("=") if bare.startswith("--") else ("", "", bare)
    before = [*before, flag] if flag and before else before
    if _is_no_secret(value) or is_switch_or_path(value) or in_plain_place(value, before):
        return text
    return text.replace(value, DUMMY) if flag else _hidden(text)


def _commands_word(text: str, so_far: str) -> str:
    word = re.sub(r":?\*$", "", text)
    before = [each.strip("\\\"'") for each in re.split(r"[\s=]+", _STARTS_COMMAND.split(so_far)[-1])]
    before = list(filter(None, before))
    plain = in_plain_place(word, before) if before else _PROGRAM_NAME.fullmatch(word)
    if plain or _is_no_secret(word) or _is_no_secret(word.removesuffix(DUMMY)):
        return text
    return word[:2] * word.startswith("-") + DUMMY + text.removeprefix(word)


def _is_no_secret(word: str) -> bool:
    return bool(_NO_SECRET.fullmatch(word)) and (is_path(word) or not word.startswith("/"))
