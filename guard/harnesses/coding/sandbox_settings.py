"""Gaps for those settings of a harness's own sandbox whose effect no chamber shows."""

from guard.policy.declared import Caveat, Unseen


def opens_services(key: str) -> Caveat:
    return _gap(key, f"{key} opens services that no chamber has.")


def only_on_a_mac(key: str) -> Caveat:
    return _gap(key, f"{key} may open a way out of a Mac's sandbox, and a chamber has Linux's.")


def _gap(key: str, fact: str) -> Caveat:
    return Caveat(Unseen.SETTING, subject=key.rpartition(".")[2], fact=fact, fix="Remove it.")
