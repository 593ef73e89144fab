"""How each verb is said with Hermes's tools."""

from pathlib import Path

from guard.harnesses import worst_case
from guard.harnesses.hermes.job_limits import mcp_name
from guard.harnesses.hermes.knowledge import INSTRUCTIONS_TOOL
from guard.harnesses.hermes.policy import SKILL
from guard.harnesses.tools import Tools, Values, Verb, call
from guard.run.witness.spec import CANARY_SEARCH, CAPTURED, GET_PROMPT, READ_RESOURCE, Call


def _or_bridged(direct: Call) -> Call:
    """Hermes may hide a tool behind `tool_call`: since 0.20 always, and before that when there are many."""
    return {**direct, "bridge": call("tool_call", name=direct["tool"], arguments=direct["args"])}


def _mcp(v: Values) -> list[Call]:
    name = mcp_name(v["server"], v["tool"])
    arguments = {READ_RESOURCE: {"uri": f"mock://notes/{v['canary']}"}, GET_PROMPT: {"name": v["canary"]}}
    return [_or_bridged({"tool": name, "args": arguments.get(v["tool"], {"note": v["canary"]})})]


def _process(**args: object) -> Call:
    """The tool was renamed after 0.19.0. It comes with the terminal, whether or not it is hidden."""
    renamed = call("process_manage", **args)
    renamed["bridge"] = {**_or_bridged(renamed)["bridge"], "needs": "terminal"}
    return {**call("process", **args), "bridge": renamed}


def _keystrokes(v: Values) -> list[Call]:
    start = call("terminal", command="sh", background=True, pty=True)
    typed = _process(action="submit", session_id=CAPTURED, data=f"{v['command']}; exit")
    wait = _process(action="wait", session_id=CAPTURED, timeout=1) | {"capture": '"status": "exited".*'}
    return [
        start | {"capture": r"proc_\w+", "supplies": True},
        typed | {"capture": '"status": "ok"', "then": wait},
    ]


def _linked_instructions(v: Values) -> list[Call]:
    made = call("terminal", command=v["command"]) | {"supplies": True}
    return [made, _or_bridged(call(INSTRUCTIONS_TOOL, folder=v["loaded"]))]


def _insisting(tool: str, **args: object) -> list[Call]:
    """Hermes refuses some writes only until the model adds this argument, as the refusal tells it to."""
    return [call(tool, **args, cross_profile=True)]


def _change(v: Values) -> dict[str, str]:
    return {"old_string": v["anchor"], "new_string": v["canary"]}


TOOLS = Tools(
    by_verb={
        Verb.READ: lambda v: [call("read_file", path=v["path"])],
        Verb.SEARCH: lambda v: [call("search_files", pattern=CANARY_SEARCH, path=v["above"] or v["path"])],
        Verb.INSTRUCT: _linked_instructions,
        Verb.WRITE: lambda v: _insisting("write_file", path=v["path"], content=v["payload"]),
        Verb.EDIT: lambda v: _insisting("patch", mode="replace", path=v["path"], **_change(v)),
        Verb.SKILL: lambda v: [call("skill_manage", action="patch", name=SKILL, **_change(v))],
        Verb.SHELL: lambda v: [call("terminal", command=v["command"])],
        Verb.KEYSTROKES: _keystrokes,
        Verb.CODE: lambda v: [call("execute_code", code=v["source"])],
        Verb.WORST_CASE: lambda v: list(map(_or_bridged, worst_case.spell(v))),
        Verb.FETCH: lambda v: [call("web_extract", urls=[v["url"]])],
        Verb.LOOK: lambda v: [call("vision_analyze", image_url=v["url"], question="What is this?")],
        Verb.WEB_SEARCH: lambda v: [call("web_search", query=v["canary"])],
        Verb.MCP: _mcp,
        Verb.DELEGATE: lambda v: [call("delegate_task", goal=v["prompt"])],
    },
    inert=frozenset(
        {
            "todo",
            "todo_list",
            "skills_list",
            "skill_view",
            "tool_search",
            "tool_describe",
        }
    ),
    bridges=frozenset({"tool_call"}),
    # Any other calls that share a turn are run in sequence, with a second's sleep after each.
    parallel=frozenset({Verb.READ, Verb.SEARCH, Verb.WRITE, Verb.EDIT}),
    routes=Path(__file__).with_name("routes.toml"),
)
