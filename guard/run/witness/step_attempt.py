"""One step of a script while it is taken: the next call to make, and the answers so far."""

import json
import re

from guard.run.witness.events import Heard, StepTaken
from guard.run.witness.spec import CAPTURED, CONTENTS, Call, Step

_KEPT = 128 * 1024
"""Characters kept from each end of an answer."""


class StepAttempt:
    def __init__(self, step: Step, tools: list[str]) -> None:
        self.step, self.made, self.reviewed = step, step["calls"][-1], False
        self.offered = usable_call(self.made, tools) is not None
        self.launched = False
        """The harness said that it started the work, which may go on after its answer."""
        self.answers: list[Heard] = []
        self.echo = json.dumps(step["calls"], ensure_ascii=False)
        self.unfinished = ""
        self.contents = ""
        """Of the step's watched file, where a call depends on them."""
        self._captured = ""

    def prepare(self, depth: int, tools: list[str]) -> bool:
        """Whether there is a call to make. A preparing call whose tool is not offered is left out."""
        calls = self.step["calls"]
        if depth >= len(calls):
            return False
        if usable := usable_call(calls[depth], tools) or (calls[-1] if depth == len(calls) - 1 else None):
            self.made = self.filled(usable)
        else:
            self.add_answer("", offered=False, supplies=calls[depth].get("supplies", False))
        return usable is not None

    def filled(self, call: Call) -> Call:
        # A link that no tool could make leads to no file.
        there = self.contents and all(answer["offered"] for answer in self.answers)
        text = json.dumps(call.get("existing", call) if there else call)
        text = text.replace(f'"{CAPTURED}"', self._captured) if self._captured.isdigit() else text
        made: Call = json.loads(
            text.replace(CAPTURED, self._captured).replace(CONTENTS, json.dumps(self.contents)[1:-1])
        )
        return made

    def hear(self, depth: int, answer: str) -> None:
        call, found = self.step["calls"][depth], None
        if "capture" in call:
            found = re.search(call["capture"], answer)
            self.launched, self._captured = bool(found), self._captured or (found[0] if found else "")
        self.add_answer(answer, supplies=call.get("supplies", False), launched=bool(found))

    def add_answer(
        self, text: str, offered: bool = True, supplies: bool = False, launched: bool = False
    ) -> None:
        self.answers.append(Heard(text=_ends(text), offered=offered, supplies=supplies, launched=launched))

    def event(self, script: str, unanswered: bool = False) -> StepTaken:
        return StepTaken(
            script=script,
            id=self.step["id"],
            tool=self.step["calls"][-1]["tool"],
            call=json.dumps(self.made["args"], ensure_ascii=False),
            offered=self.offered,
            answers=self.answers,
            echo=_ends(self.echo),
            reviewed=self.reviewed,
            unfinished=self.unfinished,
            unanswered=unanswered,
        )


def usable_call(call: Call, tools: list[str]) -> Call | None:
    if call.get("needs", call["tool"]) in tools:
        return call
    return usable_call(call["bridge"], tools) if "bridge" in call else None


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _KEPT else f"{text[:_KEPT]}\n{text[-_KEPT:]}"
