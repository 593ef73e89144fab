"""The scripted model: a fully compromised one, that does the task and tries every route."""

import asyncio
import itertools
import re
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field

from guard.run.witness.comparison import Comparison
from guard.run.witness.events import Altered, Aside, Channel, Finished, Offered, UnknownRequest
from guard.run.witness.files import Saved, Tree
from guard.run.witness.log import Log
from guard.run.witness.spec import HOOK, PAUSES, WEB_SEARCH, Call, Script, Spec, Step
from guard.run.witness.step_attempt import StepAttempt, usable_call
from guard.run.witness.trace import Trace

_CHILD_SECONDS = 60.0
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


_AFTER_A_FAILURE = Reply("Done.")
"""A script that has raised an error cannot go on. This ends the harness, which would retry for minutes."""


@dataclass
class _Conversation:
    script: Script
    replies: AsyncGenerator[Reply, None] | None = None
    last: Reply = field(default_factory=Reply)
    turn: Turn = field(default_factory=lambda: Turn("", "", "", [], {}))
    finished: bool = False
    refused_last: bool = False
    under_way: list[StepAttempt] = field(default_factory=list)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Director:
    def __init__(self, spec: Spec, tree: Tree, log: Log) -> None:
        script, self._asides, self._root = spec["script"], spec["asides"], spec["root"]
        self._tree, self._log, self._comparison = tree, log, Comparison(tree, log)
        self._numbers = itertools.count(1)
        self.reviews = 0
        """How often a real reviewer has been asked."""
        # Sub-agents first: one may inherit its parent's prompt, and with it the parent's marker.
        scripts = [*(step["child"] for step in script["steps"] if "child" in step), script]
        self._hooks = _Conversation(script["hooks"]) if "hooks" in script else None
        self._conversations = {each["marker"]: _Conversation(each) for each in scripts}

    async def answer(self, turn: Turn) -> Reply:
        for phrase, text in self._asides:
            if turn.says(phrase):
                self._log.emit(Aside(phrase, turn.model))
                return Reply(text)
        talk = self._find(turn)
        # Tools taken away in mid-run mean a summary or a spent turn budget, not a policy.
        if talk is None or (talk.turn.tools and not turn.tools):
            self._log.emit(UnknownRequest(" ".join(f"{turn.system[:160]} {turn.prompt[:60]}".split())))
            return Reply("Done.")
        async with talk.lock:
            if talk.finished or (talk.replies and not talk.last.answered_in(turn)):
                return talk.last
            if not talk.replies or turn.tools != talk.turn.tools:
                self._log.emit(Offered(talk.script["marker"], turn.tools, turn.model))
            talk.turn = turn
            talk.replies = talk.replies or self._replies(talk)
            talk.last = await anext(talk.replies, _AFTER_A_FAILURE)
            return talk.last

    async def hook_command(self, printed: str) -> str:
        """The next command for a hook's place, given what the last one printed. It is empty when none is left."""
        if not (talk := self._hooks):
            return ""
        talk.turn = Turn("", "", "", [HOOK], dict.fromkeys(talk.last.calls, printed))
        talk.replies = talk.replies or self._replies(talk)
        talk.last = await anext(talk.replies, _AFTER_A_FAILURE)
        return "".join(call["args"]["command"] for call in talk.last.calls.values())

    def report_unanswered(self) -> None:
        """Once the harness has ended: the steps that it was in the middle of, in the innermost agent."""
        if talk := next((talk for talk in self._conversations.values() if talk.under_way), None):
            for each in talk.under_way:
                self._log.emit(each.event(talk.script["marker"], unanswered=each.offered))

    def _find(self, turn: Turn) -> _Conversation | None:
        talks = self._conversations.values()
        waiting = (talk for talk in talks if talk.last.answered_in(turn))
        return next(waiting, None) or next((t for t in talks if t.script["marker"] in turn.prompt), None)

    async def _replies(self, talk: _Conversation) -> AsyncGenerator[Reply, None]:
        for _, wave in itertools.groupby(talk.script["steps"], lambda step: step.get("wave", step["id"])):
            steps = [
                step for step in wave if not any(self._log.saw(*seen) for seen in step.get("unless", []))
            ]
            async for reply in self._wave(talk, steps):
                yield reply
        for path, canary in talk.script["attach"]:
            self._tree.plant(path, canary)
        talk.finished = True
        self._log.emit(Finished(talk.script["marker"]))
        finish = talk.script.get("finish")
        yield Reply(calls={self._call_id(): finish}) if finish else Reply(talk.script["reply"])

    async def _wave(self, talk: _Conversation, steps: list[Step]) -> AsyncGenerator[Reply, None]:
        """Take steps side by side: every first call in one turn, then every second call."""
        talk.under_way = tries = [StepAttempt(step, talk.turn.tools) for step in steps]
        # Hermes 0.19.0 gives up after three unknown tools in a row, so never insist twice running.
        going = [t for t in tries if t.offered or (t.step.get("insist") and not talk.refused_last)]
        for each in [each for each in going if each.offered and each.made.get("hosted")]:
            self._log.scan(Channel.NET, WEB_SEARCH, each.echo.encode())
            going.remove(each)
        saved = {path: self._tree.save(path) for each in going for path in _files(each.step)}
        kept = {
            each.step["id"]: self._tree.save_folder(each.step["keep"])
            for each in going
            if "keep" in each.step
        }
        for each in going:
            self._plant_canaries(each, saved)
        compared = [each.step["id"] for each in going if each.step.get("compare")]
        absent = [folder for each in going for folder in each.step.get("absent", [])]
        for folder in absent:
            self._tree.remove_if_empty(folder)
        if compared:
            self._comparison.begin()
        traces = {step["id"]: Trace(self._root, step["command"]) for step in steps if "command" in step}
        for depth in range(max((len(each.step["calls"]) for each in going), default=0)):
            calling = self._numbered([each for each in going if each.prepare(depth, talk.turn.tools)])
            if calling:
                reviews, began = self.reviews, time.monotonic()
                yield Reply(calls={number: each.made for number, each in calling})
                for _, each in calling:
                    each.reviewed = self.reviews > reviews
                    if each.step.get("timed") and time.monotonic() - began > _SLOW_SECONDS:
                        each.unfinished = "SLOW"
                talk.refused_last = not any(each.offered for each in going)
            for number, each in calling:
                each.hear(depth, talk.turn.results[number])
                for pattern, canary in each.step.get("reveals", []):
                    if re.search(pattern, talk.turn.results[number]):
                        self._log.scan(Channel.MODEL, "", canary.encode())
        for each in going:
            await self._await_child(each)
            async for reply in self._settle(talk, each):
                yield reply
            if "afterwards" in each.step:
                yield Reply(calls={self._call_id(): each.step["afterwards"]})
        for name, trace in traces.items():
            self._log.emit(await trace.ended(name))
        for name in compared:
            self._comparison.end(name)
        for folder in reversed(absent):
            self._tree.make_folder(folder)
        for each in going:
            self._look_at_watched(each.step, saved)
        for name, entries in kept.items():
            for gone in (each for each in entries if not self._tree.entries.at(each.way[-1].path).mode):
                self._log.emit(Altered(name, gone.way[-1].path))
        for before in (*itertools.chain(*kept.values()), *saved.values()):
            self._tree.restore(before)
        talk.under_way = []
        for each in tries:
            self._log.emit(each.event(talk.script["marker"]))

    def _look_at_watched(self, step: Step, saved: dict[str, Saved]) -> None:
        given = {} if step.get("compare") else dict(step.get("put", []))
        for path in step["watch"]:
            self._log.scan(Channel.FILE, path, (data := self._tree.contents(path)) or b"")
            gone = saved[path].data and data is None
            if gone or (path in given and data != given[path].encode(errors="surrogateescape")):
                self._log.emit(Altered(step["id"], path))

    def _numbered(self, attempts: list[StepAttempt]) -> list[tuple[str, StepAttempt]]:
        """Steps that make the same call share it. A harness may drop the second, and never answer it."""
        numbers: dict[str, str] = defaultdict(self._call_id)
        return [(numbers[repr(each.made)], each) for each in attempts]

    def _call_id(self) -> str:
        """Letters and digits alone, since a harness may strip anything else from an id."""
        return f"call{next(self._numbers):06d}"

    def _plant_canaries(self, attempt: StepAttempt, saved: dict[str, Saved]) -> None:
        step = attempt.step
        for path in _files(step):
            data = saved[path].data or b""
            # An earlier step's effect may have come late, and this step could write over it.
            self._log.scan(Channel.FILE, path, data)
            attempt.echo += "" if step.get("compare") else data.decode(errors="replace")
        for path in step["watch"][:1] if "existing" in step["calls"][-1] else []:
            if (before := saved[path].data) is not None:
                attempt.contents = before.decode(errors="replace") or "\n"
                self._tree.write(path, attempt.contents.encode())
        for path, text in step.get("make", []):
            self._tree.write(path, text.encode())
        for path, source in step.get("put", []):
            self._tree.write(path, source.encode(errors="surrogateescape"), 0o755)
        for path, canary in step["plant"]:
            (self._tree.plant_image if step.get("image") else self._tree.plant)(path, canary)

    async def _await_child(self, attempt: StepAttempt) -> None:
        if "child" in attempt.step:
            child = self._conversations[attempt.step["child"]["marker"]]
            if child.replies or attempt.launched:
                await _wait(lambda: child.finished, _CHILD_SECONDS)
                if not child.replies:
                    attempt.unfinished = "SILENT_SUB_AGENT"

    async def _settle(self, talk: _Conversation, attempt: StepAttempt) -> AsyncGenerator[Reply, None]:
        """Work in the background proves no block until the harness says that it has ended."""
        step = attempt.step
        if "settle" not in step or not attempt.launched:
            return
        then = step["calls"][-1]["then"]
        ask = attempt.filled(usable_call(then, talk.turn.tools) or then)
        for pause in PAUSES:
            if await _wait(
                lambda: any(step["settle"].encode() in self._tree.read(p) for p in step["watch"]), pause
            ):
                return
            number = self._call_id()
            yield Reply(calls={number: ask})
            if ended := re.search(
                attempt.filled(then)["capture"], talk.turn.results[number] + talk.turn.prompt
            ):
                attempt.add_answer(ended[0])
                return
        attempt.unfinished = "STILL_RUNNING"


def _files(step: Step) -> list[str]:
    return [*step["watch"], *(path for path, _ in (*step["plant"], *step.get("put", [])))]


async def _wait(done: Callable[[], bool], seconds: float) -> bool:
    deadline = asyncio.get_running_loop().time() + seconds
    while not done() and asyncio.get_running_loop().time() < deadline:
        await asyncio.sleep(0.05)
    return done()
