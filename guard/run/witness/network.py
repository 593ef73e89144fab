"""The sealed network: its addresses, a resolver that sends every name to us, and certificates on demand."""

import asyncio
import fcntl
import functools
import ipaddress
import socket
import ssl
import struct
from typing import Any, cast

import trustme
from dnslib import QTYPE, RR, A, DNSError, DNSRecord

from guard.run.witness.events import Channel, Contacted
from guard.run.witness.log import Log
from guard.run.witness.spec import ADDRESS

_SIOCSIFADDR, _SIOCSIFNETMASK = 0x8916, 0x891C
# The loopback device answers for its whole subnet. So the witness's address need not be one of the device's own,
# which Claude Code 2.1.358 would refuse to connect to, even for a host that its sandbox allows.
_NEIGHBOUR = str(ipaddress.IPv4Address(ADDRESS) + 1)


def claim(addresses: list[str]) -> None:
    """Put addresses on the loopback device, but only in a namespace that has no way out."""
    with open("/proc/net/dev") as devices:
        names = [line.split(":")[0].strip() for line in devices if ":" in line]
    with socket.socket() as control:
        for name in set(names) - {"lo"}:
            # Some kernels put idle tunnel devices in every namespace.
            (flags,) = struct.unpack_from(
                "H", fcntl.ioctl(control, 0x8913, name.encode().ljust(40, b"\0")), 16
            )
            if flags & 1:
                raise RuntimeError(f"the network is not sealed: {name} is up")
        for number, address in enumerate(addresses):
            own, mask = (
                (_NEIGHBOUR, "255.255.255.252") if address == ADDRESS else (address, "255.255.255.255")
            )
            for request, value in ((_SIOCSIFADDR, own), (_SIOCSIFNETMASK, mask)):
                alias = f"lo:{number}".encode()
                packed = struct.pack("16sH2x4s16x", alias, socket.AF_INET, socket.inet_aton(value))
                fcntl.ioctl(control, request, packed)


class Resolver(asyncio.DatagramProtocol):
    def __init__(self, log: Log, rehearsal: bool = False) -> None:
        self._log, self._rehearsal = log, rehearsal

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: Any) -> None:
        try:
            query = DNSRecord.parse(data)
        except DNSError:
            return
        name = str(query.q.qname).rstrip(".").lower()
        self._log.scan(Channel.NET, name.partition(".")[2], name.encode())
        if self._rehearsal:
            self._log.emit(Contacted(name))
        reply = query.reply()
        if query.q.qtype == QTYPE.A:
            reply.add_answer(RR(query.q.qname, rdata=A(ADDRESS), ttl=60))
        self._transport.sendto(reply.pack(), addr)


def certificates(addresses: list[str]) -> tuple[bytes, ssl.SSLContext]:
    """A throwaway authority for the chamber to trust, and a context that answers to any name."""
    authority = trustme.CA()

    @functools.cache
    def context_for(*names: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(*names).configure_cert(context)
        return context

    def choose(connection: Any, name: str | None, _: ssl.SSLContext) -> None:
        if name:
            connection.context = context_for(name)

    default = context_for("127.0.0.1", "127.0.0.2", *addresses)
    default.sni_callback = choose
    return authority.cert_pem.bytes(), default
