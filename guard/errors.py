"""Errors, grouped by cause. Each message names the place and the fix."""


class GuardError(Exception):
    """Something on this machine stopped the guard. Never a pass."""

    exit_code = 3


class InputError(GuardError):
    """A file or an argument that the operator has to correct."""

    exit_code = 2


class ChamberError(GuardError):
    """A chamber could not be built, or did not last."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause}. {advice}" if advice else cause)
        self.cause, self.advice = cause, advice


class ReceiptError(GuardError):
    """A stored receipt cannot be trusted."""
