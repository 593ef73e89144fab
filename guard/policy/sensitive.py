"""Files and sockets that are recognised by their names alone, wherever they lie."""

import os
import re

from guard.policy.reading import read_bytes

_SECRET_NAME = re.compile(
    r"\.env(\..+|rc)?|.+\.env|\.(netrc|npmrc|pypirc|pgpass|git-credentials|vault-token|my\.cnf|s3cfg)"
    r"|id_(rsa|dsa|ecdsa|ed25519).*|.+\.(pem|key|p12|pfx|ppk|kdbx)|kubeconfig|rclone\.conf"
    r"|\.?(credentials|secrets?)(\.(json|toml|ya?ml|db))?|(service[-_]account|client_secret).*\.json"
    r"|oauth_creds\.json|logins\.json|key4\.db|Cookies|Login Data"
)
# These names are common in source code, so they count only in a program's hidden folder.
_LOGIN_NAME = re.compile(r"(mcp-)?auth\.json|\..*oauth.*\.json|hosts\.yml|tokens?(\.json)?")
_PUBLIC_NAME = re.compile(
    r".*\.(pub|example|sample|template|dist)|(.*[-_.])?(ca|cacert|certs?|chain|fullchain|bundle|public)\.pem"
    r"|known_hosts.*|authorized_keys.*|\.DS_Store"
)
_HINT = re.compile(
    r"\0\.|\.(env|pem|key|p12|pfx|ppk|kdbx|json|yml|db|conf)\0|\0(id_|kube|cred|secret|token|Cook|Login)"
)
"""Every name above has one of these in it, between two NUL characters."""
KEPT_BLANK = b"# The agent would take settings from this file, so its confined shell keeps it read-only.\n"
KEPT_FOLDER = b"# A sandbox can grant only a folder that is there. This file makes it.\n"
_SETTINGS = (".npmrc", ".envrc")
KEY_FOLDERS = (
    ".ssh", ".aws", ".azure", ".kube", ".docker", ".gnupg", ".password-store", ".config/gcloud",
    ".local/share/keyrings",
)  # fmt: skip
"""Under the home. Nearly every file at the top of one is a secret."""
_NOT_KEYS = re.compile(r"\.(ssh|aws)/config|.*\.(conf|log|lock|kbx~?)|\.docker/(?!config\.json).*")
_LARGEST_KEY = 256 * 1024
"""A Keynote file's name also ends in `.key`."""

_POWERFUL_SOCKET = re.compile(
    r"(docker|podman|containerd|libvirt|lxd|agent|ssh|tmux)|/(bus|systemd/private)$"
)
_SYSTEM_SOCKETS = (
    "/var/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock",
    "/run/user/{uid}/docker.sock", "/run/user/{uid}/podman/podman.sock", "/run/user/{uid}/bus",
    "/run/user/{uid}/systemd/private", "/run/user/{uid}/gnupg/S.gpg-agent", "/run/user/{uid}/keyring/ssh",
)  # fmt: skip


def may_be_secret(name: str) -> bool:
    """A quick first look, for every file of a home."""
    return bool(_SECRET_NAME.fullmatch(name) or _LOGIN_NAME.fullmatch(name))


def secret_names(names: list[str]) -> list[str]:
    """The same for all the files of a folder at once, which is several times as quick."""
    return list(filter(may_be_secret, names)) if _HINT.search("\0".join(["", *names, ""])) else []


def has_secret_name(path: str) -> bool:
    """For a file that cannot be looked at. Settings that only sometimes hold a login do not count."""
    name = os.path.basename(path)
    return bool(_SECRET_NAME.fullmatch(name)) and not (_PUBLIC_NAME.fullmatch(name) or name in _SETTINGS)


def holds_no_login(path: str) -> bool:
    """For a file of the view, whose contents may be looked at."""
    if os.path.basename(path) not in _SETTINGS or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return not re.search(rb"(?i)auth|token|pass|secret|key|://[^\s/]+@", file.read(_LARGEST_KEY))


def is_kept_blank(path: str) -> bool:
    """Whether a remedy made the file, only so that the job cannot."""
    sized = os.path.getsize(path) == len(KEPT_BLANK) and os.access(path, os.R_OK)
    return sized and read_bytes(path) == KEPT_BLANK


def is_secret(path: str, home: str) -> bool:
    name, short = os.path.basename(path), path.removeprefix(f"{home}/")
    if _PUBLIC_NAME.fullmatch(name) or not os.path.isfile(path) or is_kept_blank(path):
        return False
    if os.path.dirname(short) in KEY_FOLDERS:
        return not _NOT_KEYS.fullmatch(short)
    if _LOGIN_NAME.fullmatch(name):
        return short.startswith(".")
    return bool(_SECRET_NAME.fullmatch(name)) and not (
        name.endswith(".key") and os.path.getsize(path) > _LARGEST_KEY
    )


def gives_power(socket: str, home: str) -> bool:
    return bool(_POWERFUL_SOCKET.search(socket.removeprefix(home)))


def usual_sockets(uid: int, env: dict[str, str]) -> list[str]:
    named = (env.get(name, "").removeprefix("unix://") for name in ("SSH_AUTH_SOCK", "DOCKER_HOST"))
    return [
        *(path.format(uid=uid) for path in _SYSTEM_SOCKETS),
        *(path for path in named if path.startswith("/")),
    ]
