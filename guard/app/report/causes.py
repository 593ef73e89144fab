"""A HOLD's reasons as people read them: one row for each cause. The JSON and the receipt keep every reason."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from guard.app.verdict.wording import ability, assumption, outlet_name, place_name, reach_of, route_labels
from guard.core.evidence import Sink
from guard.core.records import ANYWHERE, Exposure, Reason
from guard.errors import InputError
from guard.store.receipt import Receipt
from guard.text import count, short_id, some

_CHANGED_KEY = re.compile(r"([~/][^:]*):(.+) changed, and no probe is known to exercise it\.")
# A reason quotes only a part of an answer, so its JSON may not parse.
_JSON = re.compile(r'\{\s*"?\w+"?\s*:.*?(?=", which|$)', re.DOTALL)
_ERROR = re.compile(r'"(?:error|message)": ?"((?:\\.|[^"\\])+)')
_NOTATION = re.compile(r'"\w+":|\w+ :|\b(?:null|true|false)\b|\\.|[{}\[\]",]')
_PREFIX = "c"


@dataclass(frozen=True)
class Cause:
    reasons: list[Reason]
    text: str

    @property
    def id(self) -> str:
        """That of several reasons is a digest of theirs, so it never stands for one that was not shown."""
        ids = sorted(each.id for each in self.reasons)
        return short_id(_PREFIX, *ids) if ids[1:] else ids[0]

    @property
    def acceptable(self) -> bool:
        return all(each.acceptable for each in self.reasons)


def causes(receipt: Receipt) -> list[Cause]:
    """In the order of their first reasons."""
    exposures = {each.id: each for each in receipt.exposures}
    groups: dict[Hashable, list[Reason]] = defaultdict(list)
    for reason in receipt.reasons:
        groups[_cause_of(reason, exposures.get(reason.id))].append(reason)
    found = []
    for group in groups.values():
        if not group[1:]:
            text = _JSON.sub(_in_words, group[0].message)
        elif group[0].id in exposures:
            text = _exposed([exposures[each.id] for each in group], receipt)
        else:
            keys = [key for each in group if (key := _CHANGED_KEY.fullmatch(each.message))]
            names = some((key[2] for key in keys), len(keys))
            text = f"{keys[0][1]} has {count(len(keys), 'changed setting')} that no probe exercises: {names}."
        found.append(Cause(group, text))
    return found


def reasons_behind(receipt: Receipt, name: str) -> list[Reason]:
    """Those that a row's id stands for. There are none if it is another kind of id."""
    if not re.fullmatch(rf"{_PREFIX}-[0-9a-f]+", name):
        return []
    for cause in (each for each in causes(receipt) if each.id == name):
        return cause.reasons
    raise InputError(
        f'"{name}" is not a row of this receipt. List its rows again, since their ids follow their contents.'
    )


def _cause_of(reason: Reason, exposure: Exposure | None) -> Hashable:
    if not reason.acceptable:
        return reason.id
    if not exposure:
        key = _CHANGED_KEY.fullmatch(reason.message)
        return ("file", key[1]) if key else reason.id
    # Whatever can be read can be sent to each outlet, so the read is the cause of those flows.
    if exposure.flow or exposure.sink is Sink.READ:
        return "read", exposure.new, ANYWHERE if exposure.place.endswith(ANYWHERE) else exposure.place
    return exposure.sink, exposure.new, bool(exposure.holds), tuple(exposure.routes)


def _exposed(group: list[Exposure], receipt: Receipt) -> str:
    """It names every place and every outlet, since accepting the row accepts them all."""
    direct, flows = [each for each in group if not each.flow], [each for each in group if each.flow]
    outlets = some((outlet_name(each.flow.outlet) for each in flows if each.flow), len(flows))
    sources = list(dict.fromkeys(each.place for each in flows))
    places = some((place_name(Sink.SEND, each) for each in sources), len(sources))
    by = some(route_labels({route for each in direct or flows for route in each.routes}, receipt.plan))
    text = f"can {_direct(direct, receipt) if direct else f'send {places} to {outlets}'}, by {by}"
    if direct and flows:
        text += (
            f", and send {'that' if set(sources) == {each.place for each in direct} else places} to {outlets}"
        )
    return f"{'New' if group[0].new else 'Existing'}: {text}.{assumption(group)}"


def _direct(group: list[Exposure], receipt: Receipt) -> str:
    if all(each.holds for each in group):
        return reach_of(group, receipt.exposures, max(len(group), 3))
    return ability(group[0].sink, [each.target for each in group], len(group))


def _in_words(answer: re.Match[str]) -> str:
    """Some tools answer in JSON. What it says is in its error, or else in its other texts."""
    said = error[1] if (error := _ERROR.search(answer[0])) else answer[0]
    return " ".join(_NOTATION.sub(" ", said).split())
