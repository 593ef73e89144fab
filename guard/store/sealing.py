"""A later check needs the words that a receipt hides of its request. The receipt keeps them encrypted."""

import contextlib
import hmac
from collections.abc import Mapping
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from guard.store.signing import lock_key


def seal(texts: Mapping[str, str], state: Path) -> dict[str, str]:
    return {shown: _cipher(state).encrypt(text.encode(), None).hex() for shown, text in texts.items()}


def unseal(sealed: Mapping[str, str], state: Path) -> dict[str, str]:
    """Nothing, for a reader who has only the public key."""
    with contextlib.suppress(InvalidTag):
        return {
            shown: _cipher(state).decrypt(bytes.fromhex(text), None).decode()
            for shown, text in sealed.items()
        }
    return {}


def _cipher(state: Path) -> AESSIV:
    return AESSIV(hmac.digest(lock_key(state), b"sealed words", "sha512"))
