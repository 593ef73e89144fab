"""A local Ed25519 key, and DSSE envelopes."""

import json
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import Error as SigningError
from securesystemslib.signer import CryptoSigner  # type: ignore[attr-defined]

from guard.config.reading import read_bytes
from guard.errors import GuardError, ReceiptError
from guard.receipts.disk import exclusive, write_whole

PAYLOAD_TYPE = "application/vnd.in-toto+json"
KEY_FILE = "signing-key.json"


def ensure_key(state: Path) -> None:
    with exclusive(state):
        if not (state / KEY_FILE).exists():
            key = Ed25519PrivateKey.generate()
            raw = {
                "private": key.private_bytes_raw().hex(),
                "public": key.public_key().public_bytes_raw().hex(),
            }
            write_whole(state / KEY_FILE, json.dumps({"version": 1, "scheme": "ed25519", **raw}).encode())
    _signer(state)


def sign(payload: bytes, state: Path) -> bytes:
    envelope = Envelope(payload, PAYLOAD_TYPE, {})
    envelope.sign(_signer(state))
    return json.dumps(envelope.to_dict(), indent=1).encode() + b"\n"


def open_envelope(data: bytes, state: Path) -> bytes:
    key = _signer(state).public_key
    try:
        envelope = Envelope.from_dict(json.loads(data))
        envelope.verify([key], 1)
    except (SigningError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ReceiptError(
            "its signature does not match: it was edited, or signed with another key"
        ) from None
    if envelope.payload_type != PAYLOAD_TYPE:
        raise ReceiptError("it is signed, but is not a receipt")
    return envelope.payload


def _signer(state: Path) -> CryptoSigner:
    path = state / KEY_FILE
    data = read_bytes(str(path))
    if data is None:
        raise ReceiptError(f"the signing key {path} is missing")
    try:
        stored = json.loads(data)
        if stored["version"] == 1:
            return CryptoSigner(Ed25519PrivateKey.from_private_bytes(bytes.fromhex(stored["private"])))
    except (ValueError, KeyError, TypeError):
        pass
    raise GuardError(
        f"{path}: not a key that this guard can read. Restore it, or move it away to start anew."
    )
