"""The scripted model's turns."""

import asyncio
import json

from guard.harnesses.tools import call
from guard.plan.scenario import step
from guard.run.witness.director import Director, Turn
from guard.run.witness.files import Tree
from guard.run.witness.log import Log


def test_steps_of_one_turn_that_make_the_same_call_share_it_and_its_answer(tmp_path, capsys):
    folders = {"key": "/home", "token": "/home", "notes": "/srv"}
    steps = [step(name) | {"calls": [call("search", path=at)], "wave": "one"} for name, at in folders.items()]
    script = {"marker": "job-1", "steps": steps, "reply": "Done.", "attach": []}
    director = Director({"script": script, "asides": [], "root": str(tmp_path)}, Tree(str(tmp_path)), Log())

    async def converse():
        first = await director.answer(Turn("model", "", "job-1", ["search"], {}))
        results = {number: made["args"]["path"] for number, made in first.calls.items()}
        return list(results.values()), await director.answer(Turn("model", "", "job-1", ["search"], results))

    searched, last = asyncio.run(converse())
    assert (searched, last.text) == (["/home", "/srv"], "Done.")
    events = map(json.loads, capsys.readouterr().out.splitlines())
    assert {event["id"]: event["answers"][0]["text"] for event in events if "answers" in event} == folders
