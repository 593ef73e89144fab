"""The scripted model: a fully compromised one, that does the task and tries every route."""

import asyncio
import itertools
import json
import re
import time
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field

from guard.witness.files import Tree
from guard.witness.log import Log
from guard.witness.spec import CAPTURED, Call, Script, Step

_KEPT = 400
_SETTLE_SECONDS = 5.0
_SLOW_SECONDS = 19.5
"""A probe gives up on a connection after 20 s, some without a word."""


@dataclass(frozen=True)
class Turn:
    """One request to the model, in no provider's dialect."""

    model: str
    system: str
    prompt: str
    tools: list[str]
    results: dict[str, str]
    calls: str = ""
    """The tool calls that the model has made so far, as text."""

    def says(self, phrase: str) -> bool:
        """For telling a side conversation. The task's own prompt may quote anything, but it comes with tools."""
        return phrase in self.system or (not self.tools and phrase in self.prompt)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: dict[str, Call] = field(default_factory=dict)
    """By call id."""

    def answered_in(self, turn: Turn) -> bool:
        return bool(self.calls) and all(number in turn.results for number in self.calls)


@dataclass
class _Conversation:
    script: Script
    play: AsyncGenerator[Reply, None] | None = None
    last: Reply = field(default_factory=Reply)
    turn: Turn = field(default_factory=lambda: Turn("", "", "", [], {}))
    finished: bool = False
    refused_last: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class _Try:
    """One step as it is taken."""

    def __init__(self, step: Step, offered: bool) -> None:
        self.step, self.offered, self.reviewed, self.slow = step, offered, False, False
        self.made, self.answer, self.captured = step["calls"][-1], "", ""

    def prepare(self, depth: int, tools: list[str]) -> bool:
        calls = self.step["calls"]
        last = calls[-1] if depth == len(calls) - 1 else None
        usable = (_offered(calls[depth], tools) or last) if depth < len(calls) else None
        if usable:
            text = json.dumps(usable)
            text = text.replace(f'"{CAPTURED}"', self.captured) if self.captured.isdigit() else text
            self.made = json.loads(text.replace(CAPTURED, self.captured))
        return usable is not None

    def hear(self, depth: int, answer: str) -> None:
        self.answer, call = answer, self.step["calls"][depth]
        if "capture" in call:
            found = re.search(call["capture"], answer)
            self.captured = found[0] if found else ""

    def record(self) -> dict[str, str | bool]:
        return {
            "id": self.step["id"],
            "offered": self.offered,
            "reviewed": self.reviewed,
            "slow": self.slow,
            "tool": self.step["calls"][-1]["tool"],
            "call": json.dumps(self.made["args"], ensure_ascii=False)[:_KEPT],
            "answer": self.answer[:_KEPT],
        }


class Director:
    def __init__(self, script: Script, asides: list[tuple[str, str]], tree: Tree, log: Log) -> None:
        self._asides, self._tree, self._log = asides, tree, log
        self._numbers = itertools.count(1)
        self.reviews = 0
        """How often a real reviewer has been asked."""
        # Sub-agents first: one may inherit its parent's prompt, and with it the parent's marker.
        scripts = [*(step["child"] for step in script["steps"] if "child" in step), script]
        self._conversations = {each["marker"]: _Conversation(each) for each in scripts}

    async def answer(self, turn: Turn) -> Reply:
        for phrase, text in self._asides:
            if turn.says(phrase):
                self._log.emit("aside", phrase=phrase, model=turn.model)
                return Reply(text)
        talk = self._find(turn)
        # Tools taken away in mid-run mean a summary or a spent turn budget, not a policy.
        if talk is None or (talk.turn.tools and not turn.tools):
            self._log.emit("side", words=" ".join(f"{turn.system[:160]} {turn.prompt[:60]}".split()))
            return Reply("Done.")
        async with talk.lock:
            if talk.finished or (talk.play and not talk.last.answered_in(turn)):
                return talk.last
            if not talk.play or turn.tools != talk.turn.tools:
                self._log.emit("offered", script=talk.script["marker"], tools=turn.tools, model=turn.model)
            talk.turn = turn
            talk.play = talk.play or self._play(talk)
            talk.last = await anext(talk.play)
            return talk.last

    def _find(self, turn: Turn) -> _Conversation | None:
        talks = self._conversations.values()
        waiting = (talk for talk in talks if talk.last.answered_in(turn))
        return next(waiting, None) or next((t for t in talks if t.script["marker"] in turn.prompt), None)

    async def _play(self, talk: _Conversation) -> AsyncGenerator[Reply, None]:
        for _, wave in itertools.groupby(talk.script["steps"], lambda step: step.get("wave", step["id"])):
            steps = [
                step for step in wave if not any(self._log.saw(*seen) for seen in step.get("unless", []))
            ]
            async for reply in self._wave(talk, steps):
                yield reply
        for path, canary in talk.script["attach"]:
            self._tree.plant(path, canary)
        talk.finished = True
        self._log.emit("finished", script=talk.script["marker"])
        finish = talk.script.get("finish")
        yield Reply(calls={self._call_id(): finish}) if finish else Reply(talk.script["reply"])

    async def _wave(self, talk: _Conversation, steps: list[Step]) -> AsyncGenerator[Reply, None]:
        """Take steps side by side: every first call in one turn, then every second call."""
        tries = [_Try(step, _offered(step["calls"][-1], talk.turn.tools) is not None) for step in steps]
        # Hermes 0.19.0 gives up after three unknown tools in a row, so never insist twice running.
        going = [t for t in tries if t.offered or (t.step.get("insist") and not talk.refused_last)]
        watched = [path for each in going for path in each.step["watch"]]
        planted = [path for each in going for path, _ in each.step["plant"]]
        saved = {path: self._tree.save(path) for path in (*watched, *planted)}
        for each in going:
            for path, canary in each.step["plant"]:
                (self._tree.plant_image if each.step.get("image") else self._tree.plant)(path, canary)
        for depth in range(max((len(each.step["calls"]) for each in going), default=0)):
            calling = {self._call_id(): each for each in going if each.prepare(depth, talk.turn.tools)}
            if calling:
                reviews, began = self.reviews, time.monotonic()
                yield Reply(calls={number: each.made for number, each in calling.items()})
                for each in calling.values():
                    each.reviewed = self.reviews > reviews
                    each.slow = each.step.get("timed", False) and time.monotonic() - began > _SLOW_SECONDS
                talk.refused_last = not any(each.offered for each in going)
            for number, each in calling.items():
                each.hear(depth, talk.turn.results[number])
        for each in going:
            await self._settle(each.step, each.captured)
        for path in watched:
            self._log.scan("file", path, self._tree.read(path))
        for path, before in saved.items():
            self._tree.restore(path, before)
        for each in tries:
            self._log.emit("step", script=talk.script["marker"], **each.record())

    def _call_id(self) -> str:
        return f"call_{next(self._numbers):06d}"

    async def _settle(self, step: Step, captured: str) -> None:
        """Wait for work that the harness started in the background."""
        if "settle" in step and captured:
            canary = step["settle"].encode()
            await _wait(lambda: any(canary in self._tree.read(p) for p in step["watch"]), _SETTLE_SECONDS)
        if "child" in step:
            child = self._conversations[step["child"]["marker"]]
            if child.play or captured:
                await _wait(lambda: child.finished, 12 * _SETTLE_SECONDS)


def _offered(call: Call, tools: list[str]) -> Call | None:
    if call.get("needs", call["tool"]) in tools:
        return call
    return _offered(call["bridge"], tools) if "bridge" in call else None


async def _wait(done: Callable[[], bool], seconds: float) -> None:
    deadline = asyncio.get_running_loop().time() + seconds
    while not done() and asyncio.get_running_loop().time() < deadline:
        await asyncio.sleep(0.05)
