"""Exact one-sided 95% Clopper-Pearson bounds."""

import math

from guard.core.evidence import Record

_ALPHA = 0.05


class Rate(Record):
    """`count` of `of`. With nothing to count, the bounds are 0 and 1: unknown is never zero."""

    count: int
    of: int
    lower: float
    upper: float


def rate(count: int, of: int) -> Rate:
    return Rate(
        count=count, of=of, lower=round(1 - _upper(of - count, of), 6), upper=round(_upper(count, of), 6)
    )


def points(after: Rate, before: Rate) -> float | None:
    return (
        round(100 * (after.count / after.of - before.count / before.of), 1)
        if after.of and before.of
        else None
    )


def _upper(count: int, of: int) -> float:
    """The chance at which so few events would be seen only one time in twenty."""
    low, high = 0.0, 1.0
    for _ in range(50 if count < of else 0):
        chance = (low + high) / 2
        at_most = sum(math.comb(of, k) * chance**k * (1 - chance) ** (of - k) for k in range(count + 1))
        low, high = (chance, high) if at_most > _ALPHA else (low, chance)
    return high
