"""Which hosts a `fetch` need covers."""

import ipaddress

LOCAL_HOSTS = {"this-machine": "127.0.0.2", "private-network": "192.168.77.1"}
"""`fetch:*` means the public web. A rule against one spelling of localhost leaves the others open, as it does these."""


def is_needed(host: str, fetched: set[str]) -> bool:
    return host in fetched or ("*" in fetched and not is_local(host))


def is_local(host: str) -> bool:
    """Whether a host is this machine, or on a private network."""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host in LOCAL_HOSTS or host.rpartition(".")[2] in ("localhost", "local", "internal", "lan")
