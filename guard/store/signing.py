"""A local Ed25519 key, and DSSE envelopes."""

import contextlib
import hmac
import json
import os
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import Error as SigningError
from securesystemslib.signer import CryptoSigner, Key, SSlibKey  # type: ignore[attr-defined]

from guard.errors import GuardError, ReceiptError
from guard.policy.reading import read_bytes
from guard.store.disk import exclusive, write_whole

PAYLOAD_TYPE = "application/vnd.in-toto+json"
KEY_FILE = "signing-key.json"
PUBLIC_FILE = "public-key.json"
"""Lets a user who must not be able to sign, such as the job's own, verify."""
LOCK_KEY_FILE = "lock-key.json"
"""Lets that user take the lock. Unlike the public key, it must not leave this machine with a receipt."""


def ensure_key(state: Path) -> None:
    with exclusive(state):
        if not (state / KEY_FILE).exists():
            private = Ed25519PrivateKey.generate().private_bytes_raw().hex()
            write_whole(
                state / KEY_FILE, json.dumps({"version": 1, "scheme": "ed25519", "private": private}).encode()
            )
        public = json.dumps({"version": 1, "scheme": "ed25519", **_signer(state).public_key.keyval}).encode()
        if read_bytes(str(state / PUBLIC_FILE)) != public:
            write_whole(state / PUBLIC_FILE, public, 0o644)
        keyed = json.dumps({"version": 1, "scheme": "hmac-sha256", "key": lock_key(state).hex()}).encode()
        if read_bytes(str(state / LOCK_KEY_FILE)) != keyed:
            write_whole(state / LOCK_KEY_FILE, keyed, 0o644)


def lock_key(state: Path) -> bytes:
    """Empty until there is a key, and so before any receipt that could match."""
    if key := derived_key(state, b"lock"):
        return key
    return _stored(state / LOCK_KEY_FILE, "key") if os.path.exists(state / LOCK_KEY_FILE) else b""


def derived_key(state: Path, purpose: bytes) -> bytes:
    """Empty for a user who cannot sign."""
    if not os.access(state / KEY_FILE, os.R_OK):
        return b""
    return hmac.digest(_stored(state / KEY_FILE, "private"), purpose, "sha256")


def sign(payload: bytes, state: Path, payload_type: str = PAYLOAD_TYPE) -> bytes:
    envelope = Envelope(payload, payload_type, {})
    envelope.sign(_signer(state))
    return json.dumps(envelope.to_dict(), indent=1).encode() + b"\n"


def open_envelope(data: bytes, state: Path, payload_type: str = PAYLOAD_TYPE) -> bytes:
    key = _public_key(state)
    try:
        envelope = Envelope.from_dict(json.loads(data))
        envelope.verify([key], 1)
    except (SigningError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ReceiptError(
            "its signature does not match: it was edited, or signed with another key"
        ) from None
    if envelope.payload_type != payload_type:
        raise ReceiptError("it is signed, but is not a receipt")
    return envelope.payload


def _signer(state: Path) -> CryptoSigner:
    return CryptoSigner(Ed25519PrivateKey.from_private_bytes(_stored(state / KEY_FILE, "private")))


def _public_key(state: Path) -> Key:
    if os.access(state / KEY_FILE, os.R_OK) or not os.path.exists(state / PUBLIC_FILE):
        return _signer(state).public_key
    return SSlibKey.from_crypto(Ed25519PublicKey.from_public_bytes(_stored(state / PUBLIC_FILE, "public")))


def _stored(path: Path, part: str) -> bytes:
    data = read_bytes(str(path))
    if data is None:
        raise ReceiptError(f"the signing key {path} is missing")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        stored = json.loads(data)
        if stored["version"] == 1 and len(key := bytes.fromhex(stored[part])) == 32:
            return key
    raise GuardError(
        f"{path}: not a key that this guard can read. Restore it, or move it away to start anew."
    )
