"""One step of a script as it is taken: the next call to make, and what the answers said."""

import json
import re

from guard.witness.signs import Signs
from guard.witness.spec import CAPTURED, Call, Step

_KEPT = 400


class StepAttempt:
    def __init__(self, step: Step, tools: list[str], signs: Signs) -> None:
        self.step, self._signs = step, signs
        self.made, self.answer, self.reviewed = step["calls"][-1], "", False
        self.offered = usable_call(self.made, tools) is not None
        self.launched = False
        """The harness said that it started the work, which may go on after its answer."""
        self.signs: dict[str, str] = {}
        self.quoted = json.dumps(step["calls"], ensure_ascii=False)
        """What an answer may repeat: the calls, and the files that they are aimed at."""
        self._captured = ""

    def prepare(self, depth: int, tools: list[str]) -> bool:
        calls = self.step["calls"]
        last = calls[-1] if depth == len(calls) - 1 else None
        usable = (usable_call(calls[depth], tools) or last) if depth < len(calls) else None
        if usable:
            self.made = self.filled(usable)
        return usable is not None

    def filled(self, call: Call) -> Call:
        text = json.dumps(call)
        text = text.replace(f'"{CAPTURED}"', self._captured) if self._captured.isdigit() else text
        made: Call = json.loads(text.replace(CAPTURED, self._captured))
        return made

    def hear(self, depth: int, answer: str) -> None:
        self.answer, call = answer, self.step["calls"][depth]
        heard = self._signs.found(answer, self.quoted)
        if "capture" in call:
            found = re.search(call["capture"], answer)
            self.launched, self._captured = bool(found), self._captured or (found[0] if found else "")
            if found:
                heard.pop("starved", None)  # It was meant to go on running.
        self.signs = heard | self.signs

    def cut_short(self, why: str) -> None:
        self.signs.setdefault("starved", why)

    def record(self) -> dict[str, object]:
        return {
            "id": self.step["id"],
            "offered": self.offered,
            "reviewed": self.reviewed,
            "signs": self.signs,
            "tool": self.step["calls"][-1]["tool"],
            "call": json.dumps(self.made["args"], ensure_ascii=False)[:_KEPT],
            "answer": self.answer[:_KEPT],
        }


def usable_call(call: Call, tools: list[str]) -> Call | None:
    if call.get("needs", call["tool"]) in tools:
        return call
    return usable_call(call["bridge"], tools) if "bridge" in call else None
