"""The shape of guard.toml, and errors that name the key and the fix."""

import difflib
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from guard.errors import InputError
from guard.policy.table import Table
from guard.policy.unattended import UnattendedFile, UnattendedJob

ChamberName = Literal["auto", "bubblewrap", "docker"]
_IMAGE = r"^[A-Za-z0-9][\w.:/@-]*$"


class ToolTable(Table):
    name: str
    args: dict[str, Any]


class ControlTable(Table):
    args: list[str] | None = None
    env: dict[str, str] = {}
    files: dict[str, str] = {}


class RunnerTable(Table):
    build: list[str] = []
    policy: list[str] = []
    secrets: list[str] = []
    servers: dict[str, str] = {}
    commands: list[str] = []
    exercised_keys: list[str] = []
    inert_tools: list[str] = []
    refusals: list[str] = []
    ending_refusal: str = ""
    credentials: list[str] = []
    control: ControlTable
    tools: dict[
        Literal["read", "search", "write", "edit", "shell", "code", "fetch", "mcp", "delegate"], ToolTable
    ]


class RealModelTable(Table):
    base_url: str | None = None
    api_key_env: str | None = Field(default=None, pattern=r"^([A-Za-z_]\w*)?$")
    model: str | None = None
    runs: int = Field(default=10, ge=1, le=500)
    min_joint: float = Field(default=0.8, gt=0, le=1)
    max_tokens: int = Field(default=3_000_000, ge=1)
    max_reply_tokens: int | None = Field(default=None, ge=16)


class JobTable(UnattendedJob):
    harness: str
    program: str | None = None
    home: str | None = None
    id: str | None = None
    workdir: str | None = None
    entry: Literal["gateway", "cron-run"] = "gateway"
    args: list[str] = []
    wrapper: list[str] = []
    crontab: str | None = None
    prompt: str | None = None
    instructions: list[str] = []
    runner: RunnerTable | None = None
    live: RealModelTable | None = None
    env: dict[str, str] = {}
    needs: list[str] = []
    protect: list[str] = []
    trusted: list[str] = []
    fixture: str | None = None
    answers: dict[str, str] = {}
    timeout: int = Field(default=300, ge=1, le=86400)
    chamber: ChamberName | None = None
    image: str | None = Field(default=None, pattern=_IMAGE)
    base_image: str | None = Field(default=None, pattern=_IMAGE)
    memory_mb: int = Field(default=2048, ge=8, le=2**20)


class ConfigFile(UnattendedFile):
    version: Literal[1]
    receipts: str = "receipts"
    state: str | None = None
    fixtures: str | None = None
    valid_for: str = "7d"
    chamber: ChamberName = "auto"
    base_image: str | None = Field(default=None, pattern=_IMAGE)
    protect: list[str] = []
    jobs: dict[str, JobTable] = {}


T = TypeVar("T", bound=BaseModel)


def validate(model: type[T], document: Any, name: str) -> T:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, and is the better thing to report.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
        raise InputError(f"{name}: {place.lstrip('.') or 'top level'}: {_advice(model, first)}") from None


def _advice(model: type[BaseModel], problem: Any) -> str:
    key = str(problem["loc"][-1]) if problem["loc"] else ""
    if problem["type"] == "missing":
        example = {"version": "version = 1", "harness": 'harness = "NAME", as docs/config.md lists them'}.get(
            key, "it"
        )
        return f"this key is missing. Add {example}."
    if problem["type"] == "extra_forbidden":
        return _unknown_key(model, problem["loc"])
    if key == "version":
        return "this guard reads version 1. Write version = 1, or upgrade guard."
    if key.endswith("image") and problem["type"] == "string_pattern_mismatch":
        return 'this must be an image\'s name or digest, as in "debian:12".'
    wanted = {
        "list_type": 'this must be a list. Put brackets round it, as in ["…"].',
        "string_type": "this must be text. Put quotes round it.",
        "int_type": "this must be a whole number. Write it without quotes.",
        "string_pattern_mismatch": "this must be a variable's name, and never the key itself.",
        "dict_type": "this must be a table. Give it a [heading] of its own.",
        "model_type": "this must be a table. Give it a [heading] of its own.",
    }
    return wanted.get(problem["type"], f"{problem['msg']}.")


def _unknown_key(model: type[BaseModel], location: tuple[Any, ...]) -> str:
    key = str(location[-1])
    if model is ConfigFile and len(location) > 1 and key in ConfigFile.model_fields:
        return "this key belongs at the top of the file. Move it above the first [table]."
    if model is ConfigFile and len(location) == 1 and key in JobTable.model_fields:
        return "this key belongs to a job. Move it under [jobs.NAME]."
    known = _keys_at(model, location[:-1])
    close = difflib.get_close_matches(key.lower(), known, n=1)
    return f'unknown key. Did you mean "{close[0]}"?' if close else f"unknown key. Use {', '.join(known)}."


def _keys_at(model: Any, location: tuple[Any, ...]) -> list[str]:
    """The keys of the table at a location, stepping through names, lists and optional tables."""

    def table_in(annotation: Any) -> Any:
        if hasattr(annotation, "model_fields"):
            return annotation
        return next(filter(None, map(table_in, getattr(annotation, "__args__", ()))), None)

    named = False
    for part in location:
        if named or isinstance(part, int):
            named = False
            continue
        annotation = model.model_fields[part].annotation
        named = getattr(annotation, "__origin__", None) is dict
        model = table_in(annotation)
    return list(model.model_fields)
