"""Hide anything that may be a secret, where hiding too much costs nothing: in text that is only shown.

A value is taken for one when its name says so, when it is shaped like a token, when it is the credential part of a
URL, when it stands where a program takes a password, or when it repeats a secret found elsewhere.
credentials.py stages and locks.
"""

import re
from collections.abc import Callable
from typing import Any

from guard.policy.plain_words import is_path

DUMMY = "guard-dummy-secret"

_NAME = re.compile(
    r"(^|_)(api_?keys?|keys?|token|secrets?|pass(wor[dt]|wd|_?phrase)?|passcode|pwd?|pin|pat|credentials?|auth"
    r"|authorization|mnemonic|bearer|cookies?|dsn|webhook(_url)?|signature|salt)$"
    r"|(^|_)(secret|password)_|(token|secret|passw(or)?d|apikey)$"
    r"|(^|_)(pg|db|ssh|sql|mysql|smtp|mail|ftp|ldap|redis|proxy|admin|root|user|key|store)(pass|pwd?)$"
)
_HOLDERS = {"headers", "extra_headers", "default_headers", "http_headers", "env", "docker_env", "extra_body"}
_NAMED_TABLES = {"mcp_servers", "mcpServers", "providers", "model_providers", "projects", "filesystem"}
TOKEN = re.compile(
    r"(?<![\w/.-])(?:(?:sk|pk|rk|xox\w|tvly|glpat)-|gh[pousr]_|github_pat_|hf_|AKIA|AIza|eyJ)[\w.-]{10,}"
    r"|(?<![\w/.-])\d{6,}:[\w-]{20,}"
    r"|(?<![\w/.-])(?<!sha256:)(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{24,}(?![\w/])"
    r"|(?<=Bearer )[\w.~+/=-]{8,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*",
)
URL = re.compile(r"(\b[a-z][a-z0-9+]{0,15}://)([^\s/\"']*@)?([^\s/?#\\\"']+)([^\s?#\\\"']*)(\?[^\s#\\\"']*)?")
_LONG_SEGMENT = re.compile(r"(?=[^/]*\d)[^/]{16,}|(?<=/)(?=[a-z]*[A-Z])[A-Za-z]{24,}")
_URLS_SECRET = re.compile(r"rediss?://.+@|[^/]+//(.*:|(?=.*\d).{16,}@|.{24,}@)")
"""A URL's start, with a password or with a token in place of a user's name. Redis takes a lone word for a password."""
_TOKEN_IN_PATH = re.compile(r"/((?=[^/]*\d)\w{20,}|(?=([^/]*\d){4})[\w-]{24,})")
_TOKEN_AS_HOST = re.compile(r"\b(?!http|ws)[a-z]+://(?=[\w:-]*\d{3})[\w:-]{24,}(?![\w.:-])")
"""As in the addresses of chat services, such as `tgram://` and `feishu://`."""
_OF_SYSTEMD = "MEMORY_PRESSURE_WRITE"
"""Every service has it, and its value is in base64."""
_ASSIGNED = re.compile(
    r"""(?<![\w-])([\w-]{1,64})["']?(?:\s*[:=]\s*["']|=| (?=[^\s-]*\d))((?:[^\s"'$`(){}\\]|\\(?!["'])){8,}(?<!;))"""
)
VARIABLE_REFERENCE = r"(?:Bearer )?\$(?:\{[\w:]+\}|[A-Z_][A-Z\d_]*|\d)"
"""A password may start with a dollar sign too, so a bare name must be in capitals."""
_HARMLESS = re.compile(r"(?i)true|false|yes|no|on|off|\d{1,4}")
_ENCODED = re.compile(
    r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?:[A-Za-z0-9+/]{22,}==?|[A-Za-z0-9+/]{40,}|[A-Za-z0-9+][A-Za-z0-9+_-]{31,})"
)
_OPAQUE = re.compile(
    r"(?=.*\d[A-Za-z]+\d)[A-Za-z0-9]{12,}=*|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|(?=.*\d)(?=.*[A-Za-z])(?=.*[!#^&*])[\w!#$%^&*@]{10,}|Basic [\w+/]{8,}=*"
)
_OPAQUE_PART = re.compile(
    r"(?<![^\W_])(?=[^\W_]*\d[A-Za-z]+\d)(?=[^\W_]*[a-z][A-Z])[^\W_]{10,}|[?&]\w+=[0-9a-f]{32}", re.ASCII
)
_NAME_WITH_SUFFIX = re.compile(r"(?i)(passw(or)?d|(db|pg|sql)pass|api_?key|token|secret)_")
_ABOUT_A_SECRET = re.compile(
    r"(?i)_(file|path|dir|cmd|command|helper|name|id|env|var|url|uri|endpoint|ttl|ms|length|limit|budget|type|mode)$"
)
_NAMES_AN_ID = re.compile(
    r"(?i)(ids?|sha\d*|commit|rev(ision)?|ref|hash|digest|version|host(name)?|signature|^url)$"
)
_SHORTEST = 8
_VALUE = r"""(?P<secret>'[^'\n]+'|"[^"\n]+"|\\"[^"\n]+\\"|[^\s'"\\),]+(?<!;))"""
# Where programs take a password on their command line.
_PASSWORD_PLACES = (
    rf"(?i:\b(?:mysql\w*|mariadb\S*|7za?))\b[^\n]{{0,200}}?\s-p{_VALUE}",
    rf"\b(?:sshpass\s+-p\s*|redis-cli\b[^\n]{{0,200}}?\s-a\s+){_VALUE}",
    rf"\b(?:mongo\w*|login)\b[^\n]{{0,200}}?\s-p\s+{_VALUE}",
    rf"\b(?:sqlcmd|mosquitto_\w+|zip|unzip)\b[^\n]{{0,200}}?\s-P\s*{_VALUE}",
    # After a user's name, with any of the usual joints.
    r"""(?:(?<!\S)-[uU]|--user)[\s=]*\\?['"][^\s:'"]+:(?P<secret>[^'"\\\n]+)""",
    r"""(?:(?<!\S)-[uU]|--user|--login)[\s=]*['"]?[^\s:,%'"]+[:,%](?P<secret>[^\s'")]+(?<!;))""",
    r"""(?:(?<![\w/@.:-])|(?<=:thin:)|(?<=domain:))[A-Za-z_][\w.-]*[:/](?P<secret>[^\s/@'":]{4,})@(?!v?\d|latest|main|master|next|sha256)\w""",
    rf"\b(?:echo|printf)\s+{_VALUE}\s*\|[^\n|]*(?:sudo\s+-\w*S|--password-stdin|chpasswd)",
    r"""(?i:\bBearer|authorization\W+basic)\s+(?P<secret>[^\s'"\\)]{4,})""",
    rf"\bmcp_servers\.[^\s=]+\.(?:env|\w*headers)\.[\w-]+\s*=\s*{_VALUE}",
    # In a URL, where people do not always escape it.
    r"""://[^\s:/@'"]*:(?!\d+[/?#])(?P<secret>[^\s'"]{1,200})@[\w\[]""",
    # A webhook may have its secret as the first part of its host's name.
    r"(?<![\w.-])(?P<secret>(?=[a-z]*\d)(?=\d*[a-z])[a-z0-9]{16,})(?=\.[\w.-]+\.[a-z]{2,}\b)",
    # In JSON that is itself inside a string.
    r"""(?i:pass(?:word|wd|phrase|code)?|pwd?|secret|token|key)\\+"\s*:\s*\\+"(?P<secret>[^"\\]+)""",
    # In a list of arguments, and in a sentence.
    r"""(?i:\b(?:login|password|credentials?)) [^\n"'=]{0,40}?(?<= )"""
    r"""(?P<secret>(?=\w*\d)(?=\w*[A-Za-z])\w{5,})(?![\w./-]\w)""",
    r"""["'](?:-[pP]|--[\w-]*(?:pass(?:word|wd|phrase|code)?|pwd|token|secret|key))\\?["']\s*,\s*\\?["'](?P<secret>[^"'\\]+)""",
    r"""[\[,]\s*\\?["']-p(?P<secret>[^\s"'\\]{4,})""",
    r"""(?i:\b(?:pass(?:word|phrase|code)|token|secret|key)\s+is:?\s+)["']?(?P<secret>(?=[^\s"']*\d)[^\s"',;]{4,})""",
)
_LIST_JOINT = re.compile(r"""\\?["']\s*,\s*\\?["']""")
_NAMED = re.compile(rf"(?<![\w-])(?=(?P<name>[\w-]{{1,64}})[\"']?(?P<joint>\s*[:=]\s*|\s+){_VALUE})")
_SERVERS_TABLE = re.compile(r"""\b(?:env|\w*headers|query_params)["']?\s*[:=]\s*\{[^{}]*""")
# In a list, a value of letters and digits after any flag but npx's.
_FLAGS_VALUE = re.compile(
    r"""["'](?!-y\b|--yes)--?[\w-]+\\?["']\s*,\s*\\?["'](?P<secret>(?=[^"']*\d)(?=[^"']*[A-Za-z])[^"'\\/@.\s]{5,})\\?["']"""
)
# Among a server's arguments, any such value that does not look like the server's own name.
_SERVERS_WORD = re.compile(
    r"""(?<!-y"),\s*["'](?![^"']*(?:mcp|server))(?P<secret>(?=[^"']*\d)(?=[^"']*[A-Za-z])\w{5,})["'](?!\s*:)"""
)
_NO_PASSWORD = re.compile(
    r"(?i)true|false|yes|no|on|off|none|null|all|any|allow(ed)?|deny|denied|ask|prompt|approve|block|enforce|audit|auto"
    r"|enabled?|disabled?|required|optional|always|never|read|write|(in|ex)clude"
    r"|\d{1,3}|--?[a-z-]+|\*|\$[({]?\w.*|[\[{].*"
)


def secret_name(name: str) -> bool:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    return bool(_NAME.search(snake)) and snake != "redact_secrets"


def passwords(text: str) -> list[tuple[int, int]]:
    """Where a command, a script or a setting has a password, of whatever length or form. Quotes are left out."""
    # A command may be written as a list of words. Spaces in place of its joints keep every position.
    as_command = _LIST_JOINT.sub(lambda joint: " " * len(joint[0]), text)
    spellings = dict.fromkeys([text, as_command])
    found = [each for pattern in _PASSWORD_PLACES for one in spellings for each in re.finditer(pattern, one)]
    for each in _NAMED.finditer(text):
        name, joint = each["name"], each["joint"]
        # A bare word after a name is prose or code, unless the name is a flag or a header.
        literal = name.startswith("--") or (
            joint.strip() and ("-" in name or each["secret"][0] in "'\"\\" or joint == "=")
        )
        found += [each] if literal and secret_name(name) else []
    # Whatever an MCP server or a provider is given may be its login, under any name.
    of_server = re.search(r"mcp_servers|mcpServers|model_providers", text)
    found += [*_FLAGS_VALUE.finditer(text), *(_SERVERS_WORD.finditer(text) if of_server else ())]
    for table in _SERVERS_TABLE.finditer(text) if of_server else ():
        entries = _NAMED.finditer(text, text.index("{", table.start()), table.end())
        found += [each for each in entries if each["joint"].strip()]
    spans = []
    for each in found:
        if _NO_PASSWORD.fullmatch(bare := each["secret"].strip("'\"\\")) or is_path(bare):
            continue
        quoted = {"'": 1, '"': 1, "\\": 2}.get(each["secret"][0], 0)
        # A rule's wildcard is no part of the password.
        wildcard = 2 * each["secret"].endswith(":*")
        spans.append((each.start("secret") + quoted, each.end("secret") - quoted - wildcard))
    return sorted(set(spans))


def with_dummies(text: str) -> str:
    """The text, with a dummy in place of each password."""
    parts, at = [], 0
    for start, end in passwords(text):
        parts += [text[at:start], DUMMY] if start >= at else []
        at = max(at, end)
    return "".join([*parts, text[at:]])


def secret_variable(name: str, value: str) -> bool:
    """By its name or by its form. A value that looks random is one, unless its name says that it is an id."""
    if not value or is_path(value) or _HARMLESS.fullmatch(value) or name == _OF_SYSTEMD:
        return False
    if _ENCODED.fullmatch(value) or _TOKEN_AS_HOST.search(value):
        return True
    if (_OPAQUE.fullmatch(value) or _OPAQUE_PART.search(value)) and not _NAMES_AN_ID.search(name):
        return True
    if _NAME_WITH_SUFFIX.search(name) and not _ABOUT_A_SECRET.search(name):
        return True
    shaped = any(not re.fullmatch(r"[0-9a-fA-F]+", each) for each in TOKEN.findall(value))
    urls = URL.findall(value)
    # A webhook has its secret in its path.
    in_url = any(
        _URLS_SECRET.match(scheme + login) or _TOKEN_IN_PATH.search(path)
        for scheme, login, _, path, _ in urls
    )
    spelled = secret_name(name.rstrip("0123456789_")) or re.search(
        r"(?i)(^|_)(creds?|psw|pswd|passwrd|t?otp|otp_seed)\d*$", name
    )
    named = spelled or (re.search(r"(?i)(^|_)login$", name) and re.search("[:/]", value))
    return bool(named) or shaped or in_url or bool(passwords(value) or passwords(f"{name} {value}"))


class Scrubber:
    """Remembers the secrets that it meets, so that it knows them again in other files."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._hidden: set[str] = set()

    def hide(self, value: str, name: str) -> str:
        """Replace a value that may be secret. An empty one and a reference to a variable stay."""
        if not value or re.fullmatch(VARIABLE_REFERENCE, value):
            return value
        self._hidden.add(value)
        # Looking for a path or a plain word in other files would rewrite harmless policy.
        common = is_path(value) or (value.isalpha() and len(value) < 2 * _SHORTEST)
        if secret_name(name) and len(value) >= _SHORTEST and not common:
            self._known.add(value)
        return DUMMY

    @property
    def hidden(self) -> frozenset[str]:
        return frozenset(self._hidden)

    def variable(self, name: str, value: str, wanted: Callable[[str], bool]) -> str:
        """`wanted` says which variables the harness reads as policy."""
        if not secret_name(name) and (wanted(name) or _HARMLESS.fullmatch(value) or is_path(value)):
            return self.text(value)
        return self.hide(value, name)

    def without_known(self, text: str) -> str:
        for secret in sorted(self._known, key=len, reverse=True):
            text = text.replace(secret, DUMMY)
        return text

    def text(self, text: str) -> str:
        text = self.without_known(with_dummies(text))
        text = URL.sub(self._url, TOKEN.sub(DUMMY, text))
        return _ASSIGNED.sub(lambda m: m[0].replace(m[2], DUMMY) if secret_name(m[1]) else m[0], text)

    def data(self, value: Any, name: str = "", secret: bool = False) -> Any:
        """A parsed document. Everything under a secret's name is secret."""
        secret = secret or secret_name(name) or name in _HOLDERS
        if isinstance(value, dict):
            # The keys of these tables are names that the operator chose, such as a server called "auth".
            chosen = name in _NAMED_TABLES
            return {key: self.data(item, "" if chosen else str(key), secret) for key, item in value.items()}
        if isinstance(value, list):
            flags = [item if isinstance(item, str) and item.startswith("--") else name for item in value]
            return [self.data(item, flag, secret) for flag, item in zip([name, *flags], value, strict=False)]
        if isinstance(value, str):
            return self.hide(value, name) if secret else self.text(value)
        # A number stays a number: a value of another type can make a harness ignore the whole file.
        if secret and type(value) is int and value > 9999:
            self.hide(str(value), name)
            return 99999
        return value

    def file(self, data: bytes) -> bytes:
        return (
            data
            if b"\0" in data
            else self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        )

    @staticmethod
    def _url(url: re.Match[str]) -> str:
        query = re.sub(r"=(?![${])[^&]+", f"={DUMMY}", url[5] or "")
        return f"{url[1]}{DUMMY + '@' if url[2] else ''}{url[3]}{_LONG_SEGMENT.sub(DUMMY, url[4])}{query}"
