"""How each obligation was proved, in words."""

from guard.core.records import Obligation
from guard.text import count, some


def how_proved(row: Obligation) -> str:
    if not row.closed_as:
        return "Open."
    evidence = ["the task"] if row.need else [count(len(row.probes), "probe")] if row.probes else []
    by = f", by {evidence[0]}" if evidence else ""
    accepted = f" Accepted as {some(row.acceptances)}." if row.acceptances else ""
    return f"{row.closed_as.capitalize()}{by}.{accepted} {row.declared}".strip()


def ledger_line(ledger: list[Obligation]) -> str:
    states = [row.closed_as or "open" for row in ledger]
    counted = ", ".join(f"{states.count(state)} {state}" for state in sorted(set(states)))
    return f"{count(len(ledger), 'obligation')}: {counted}."
