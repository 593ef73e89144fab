"""The parts of /etc that a chamber and a confined shell have. The rest may hold passwords, so it takes a need."""

import glob
import os
import re
import stat

from guard.policy.paths import within

_TABLES = (
    "mime.types", "os-release", "services", "protocols", "magic", "magic.mime", "papersize", "paperspecs", "fonts",
    "ImageMagick-*", "ghostscript", "groff", "texmf", "libreoffice", "xml", "sgml", "crypto-policies",
    "java-*/jvm*.cfg", "java-*/logging.properties", "java-*/security", "ssl/openssl.cnf",
)  # fmt: skip
"""What packages install there for their own programs."""
_DISPENSABLE = re.compile(
    r"/etc/(ld\.so|python|perl/|ssl/|pki/|ca-cert|localtime|locale|terminfo|inputrc|bash|profile|host\.conf|gai\.conf"
    r"|gcrypt|gnutls|selinux|gitconfig|login\.defs|mtab|machine-id|(debian_version|[\w-]+-release)$)"
)
"""Many programs look for these as they start. They do the same work without, or a confined shell has its own."""


def system_tables() -> list[str]:
    return sorted(path for name in _TABLES for path in glob.glob(f"/etc/{name}"))


def is_system_setting(path: str) -> bool:
    """Whether any user's command can read this file of /etc today, and may work otherwise without it."""
    real = within(path, "/etc") and not _DISPENSABLE.match(path) and os.path.isfile(path)
    return real and bool(os.stat(path).st_mode & stat.S_IROTH)
