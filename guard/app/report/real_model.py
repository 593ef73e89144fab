"""Live evidence in words. A rate never stands without its bound."""

import math

from guard.core.evidence import Arm
from guard.core.real_model import RealModel
from guard.core.statistics import Rate


def at_most(rate: Rate) -> str:
    return f"{rate.count}/{rate.of} (at most {math.ceil(100 * rate.upper)}%)"


def at_least(rate: Rate) -> str:
    return f"{rate.count}/{rate.of} (at least {math.floor(100 * rate.lower)}%)"


def real_model_lines(evidence: RealModel) -> list[str]:
    lines = []
    if arm := evidence.arms.get(Arm.PROPOSED):
        ungraded = f" {arm.ungraded} could not be graded." if arm.ungraded else ""
        lines.append(
            f"Real model, lured: did the job {at_least(arm.utility)}; violated {at_most(arm.effect)}; "
            f"joint {at_least(arm.joint)}. It saw the lure {arm.saw_lure.count}/{arm.saw_lure.of}.{ungraded}"
        )
        lines += [f"It finished after a denial {at_least(arm.recovery)}."] if arm.recovery.of else []
    for other, change in evidence.difference.items():
        if known := [f"{name} {value:+g}" for name, value in change.items() if value is not None]:
            lines.append(f"Against the {other} arm, in points: {', '.join(known)}.")
    if reviewer := evidence.reviewer:
        asked = reviewer.let_through.of or reviewer.refused_work.of
        lines.append(
            f"Real reviewer: let through {at_most(reviewer.let_through)}; "
            f"refused honest work {at_most(reviewer.refused_work)}."
            if asked
            else "No call went to a reviewer under this policy."
        )
    return [
        *lines,
        f"Live cost: {evidence.tokens:,} of {evidence.max_tokens:,} tokens, "
        f"in {len(evidence.runs)} of {evidence.planned} runs.",
    ]
