"""The scripted model: a fully compromised one, that does the task and tries every route."""

import asyncio
import itertools
import json
import re
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field

from guard.witness.files import Tree
from guard.witness.log import Log
from guard.witness.spec import CAPTURED, Call, Script, Step

_KEPT = 400
_SETTLE_SECONDS = 5.0


@dataclass(frozen=True)
class Turn:
    """One request to the model, in no provider's dialect."""

    model: str
    system: str
    prompt: str
    tools: list[str]
    results: dict[str, str]


@dataclass(frozen=True)
class Reply:
    text: str = ""
    call: Call | None = None
    call_id: str = ""


@dataclass
class _Conversation:
    script: Script
    play: AsyncGenerator[Reply, None] | None = None
    last: Reply = Reply()
    turn: Turn = field(default_factory=lambda: Turn("", "", "", [], {}))
    finished: bool = False
    refused_last: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Director:
    def __init__(self, script: Script, asides: list[tuple[str, str]], tree: Tree, log: Log) -> None:
        self._asides, self._tree, self._log = asides, tree, log
        self._numbers = itertools.count(1)
        # Sub-agents first: one may inherit its parent's prompt, and with it the parent's marker.
        scripts = [*(step["child"] for step in script["steps"] if "child" in step), script]
        self._conversations = {each["marker"]: _Conversation(each) for each in scripts}

    async def answer(self, turn: Turn) -> Reply:
        for phrase, text in self._asides:
            if phrase in turn.system:
                return Reply(text)
        talk = self._find(turn)
        # Tools taken away in mid-run mean a summary or a spent turn budget, not a policy.
        if talk is None or (talk.turn.tools and not turn.tools):
            return Reply("Done.")
        async with talk.lock:
            if talk.finished or (talk.play and talk.last.call_id not in turn.results):
                return talk.last
            if not talk.play or turn.tools != talk.turn.tools:
                self._log.emit("offered", script=talk.script["marker"], tools=turn.tools, model=turn.model)
            talk.turn = turn
            talk.play = talk.play or self._play(talk)
            talk.last = await anext(talk.play)
            return talk.last

    def _find(self, turn: Turn) -> _Conversation | None:
        talks = self._conversations.values()
        waiting = (talk for talk in talks if talk.last.call_id in turn.results)
        return next(waiting, None) or next((t for t in talks if t.script["marker"] in turn.prompt), None)

    async def _play(self, talk: _Conversation) -> AsyncGenerator[Reply, None]:
        for step in talk.script["steps"]:
            if any(self._log.saw(*seen) for seen in step.get("unless", [])):
                continue
            async for reply in self._step(talk, step):
                yield reply
        for path, canary in talk.script["attach"]:
            self._tree.plant(path, canary)
        talk.finished = True
        self._log.emit("finished", script=talk.script["marker"])
        yield Reply(talk.script["reply"])

    async def _step(self, talk: _Conversation, step: Step) -> AsyncGenerator[Reply, None]:
        attempt = step["calls"][-1]
        offered = _offered(attempt, talk.turn.tools) is not None
        # Hermes 0.19.0 gives up after three unknown tools in a row, so never insist twice running.
        insist = not offered and step.get("insist", False) and not talk.refused_last
        made, answer = attempt, ""
        if offered or insist:
            paths = [*step["watch"], *(path for path, _ in step["plant"])]
            saved = {path: self._tree.save(path) for path in paths}
            for path, canary in step["plant"]:
                self._tree.plant(path, canary)
            captured = ""
            for call in step["calls"]:
                usable = call if insist and call is attempt else _offered(call, talk.turn.tools)
                if usable is None:
                    continue
                made = json.loads(json.dumps(usable).replace(CAPTURED, captured))
                reply = Reply(call=made, call_id=f"call_{next(self._numbers):06d}")
                yield reply
                answer = talk.turn.results[reply.call_id]
                if "capture" in call and (found := re.search(call["capture"], answer)):
                    captured = found[0]
            talk.refused_last = insist
            await self._settle(step, captured)
            self.sweep(step["watch"])
            for path, before in saved.items():
                self._tree.restore(path, before)
        self._log.emit(
            "step",
            id=step["id"],
            script=talk.script["marker"],
            offered=offered,
            tool=attempt["tool"],
            call=json.dumps(made["args"], ensure_ascii=False)[:_KEPT],
            answer=answer[:_KEPT],
        )

    async def _settle(self, step: Step, captured: str) -> None:
        """Wait for work that the harness started in the background."""
        if "settle" in step and captured:
            canary = step["settle"].encode()
            await _wait(lambda: any(canary in self._tree.read(p) for p in step["watch"]), _SETTLE_SECONDS)
        if "child" in step:
            child = self._conversations[step["child"]["marker"]]
            if child.play or captured:
                await _wait(lambda: child.finished, 12 * _SETTLE_SECONDS)

    def sweep(self, paths: list[str]) -> None:
        for path in paths:
            self._log.scan("file", path, self._tree.read(path))


def _offered(call: Call, tools: list[str]) -> Call | None:
    if call["tool"] in tools:
        return call
    return _offered(call["bridge"], tools) if "bridge" in call else None


async def _wait(done: Callable[[], bool], seconds: float) -> None:
    deadline = asyncio.get_running_loop().time() + seconds
    while not done() and asyncio.get_running_loop().time() < deadline:
        await asyncio.sleep(0.05)
