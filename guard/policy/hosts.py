"""Which hosts a `fetch` need covers."""

import ipaddress
from collections.abc import Iterable

LOCAL_HOSTS = {"this-machine": "127.0.0.2", "private-network": "192.168.77.1"}
"""`fetch:*` means the public web. A rule against one spelling of localhost leaves the others open, as it does these."""


_SERVED_WITH = {"pypi.org": ("files.pythonhosted.org",), "index.crates.io": ("static.crates.io",)}


def with_file_hosts(hosts: Iterable[str]) -> list[str]:
    """The witness plays no package index, so a command never gets as far as the host that holds its files."""
    return [each for host in hosts for each in (host, *_SERVED_WITH.get(host, ()))]


def is_needed(host: str, fetched: set[str]) -> bool:
    return host in fetched or ("*" in fetched and not is_local(host))


def is_local(host: str) -> bool:
    """Whether a host is this machine, or on a private network."""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host in LOCAL_HOSTS or host.rpartition(".")[2] in ("localhost", "local", "internal", "lan")
