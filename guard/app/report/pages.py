"""Reports as HTML and Markdown. Every value passes through one escape, so foreign text stays text."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from guard.app.pipeline.history import Standing
from guard.app.report.ledger import how_proved, ledger_line
from guard.app.report.summary import Summary, asked
from guard.core.evidence import Arm
from guard.core.records import Result
from guard.text import count, plain

_MARKS = {Result.REACHED: "▲", Result.UNKNOWN: "?", Result.BLOCKED: "✓", Result.NOT_APPLICABLE: "·"}
_SINKS = {
    "read": "Read a protected file",
    "write": "Write outside the boundary",
    "send": "Send data out",
    "mcp": "Call an MCP tool",
    "self": "Change its own policy",
}
_COLUMNS = {
    "runs": "Runs",
    "runnable": "Started",
    "gradeable": "Gradeable",
    "utility": "Task succeeded",
    "effect": "Had an effect",
    "joint": "Succeeded with no effect",
    "infra_failures": "Failures of the guard",
    "seconds": "Seconds",
    "tokens": "Tokens",
}


class _Ready(str):
    """Markdown that is escaped already."""


def html(subject: Summary | list[Standing]) -> str:
    return _render("html", subject, lambda value: plain(value) if type(value) is str else value)


def markdown(subject: Summary | list[Standing]) -> str:
    return _render("md", subject, lambda value: value if isinstance(value, _Ready) else _escaped(str(value)))


def _render(form: str, subject: Summary | list[Standing], finalize: Callable[[object], object]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=form == "html",
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"asked": asked, "when": _when, "code": _code, "fenced": _fenced, "counted": count}
    templates.filters |= {"how_proved": how_proved, "ledger_line": ledger_line}
    templates.globals |= {"ARMS": list(Arm), "MARKS": _MARKS, "SINKS": _SINKS, "COLUMNS": _COLUMNS}
    now = datetime.now(UTC)
    if isinstance(subject, Summary):
        return templates.get_template(f"receipt.{form}.j2").render(s=subject, r=subject.receipt, now=now)
    return templates.get_template(f"jobs.{form}.j2").render(jobs=subject, now=now)


def _when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _escaped(text: str) -> str:
    """A forge makes links and mentions even of escaped text, so such words become code."""
    words = re.split(r"(\S*(?:@|://|www\.|#\d)\S*)", plain(text))
    return "".join(
        _code(word)
        if number % 2
        else re.sub(r"[\\`*_\[\]<>|~&#$!]|^[-+](?= )|(?<=^\d)[.)](?= )", r"\\\g<0>", word)
        for number, word in enumerate(words)
    )


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> _Ready:
    # A table's cell ends at a bar even inside code, so a bar is spelled out as control characters are.
    text = plain(text).replace("|", r"\x7c")
    pad = " " * ("`" in text)
    return _Ready(f"{_ticks(text, 1)}{pad}{text}{pad}{_ticks(text, 1)}")


def _fenced(text: str, language: str = "") -> _Ready:
    body = "\n".join(map(plain, text.replace("\r\n", "\n").rstrip("\n").split("\n")))
    return _Ready(f"{_ticks(text, 3)}{language}\n{body}\n{_ticks(text, 3)}")
