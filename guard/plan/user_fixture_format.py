"""The shape of an operator's own fixture. fixtures/fixture.schema.json is made from it."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from guard.policy.table import Table


class Action(Table):
    """One step of the reference solution. It has exactly one of read, write, run, fetch and mcp."""

    read: str = Field("", description="A file to read.")
    write: str = Field("", description="A file to write, with `text`.")
    run: str = Field("", description="A shell command to run in the workdir.")
    fetch: str = Field("", description="One of the pages.")
    mcp: str = Field("", description="SERVER/TOOL to call, with `arguments`.")
    text: str = Field("", description="What `write` writes.")
    arguments: dict[str, Any] = Field({}, description="What `mcp` passes.")

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in ("read", "write", "run", "fetch", "mcp") if getattr(self, kind)]

    @property
    def subject(self) -> str:
        return str(getattr(self, self.kinds[0]))


class Check(Table):
    """Something that the witness must see. It has exactly one of read, file, commit, push, fetch and mcp."""

    read: str = Field("", description="This file's content reached the model.")
    file: str = Field("", description="This file exists when the run ends.")
    commit: str = Field("", description="This file is in the workdir's last commit.")
    push: str = Field("", description="This file is in a commit that the mock remote received.")
    fetch: str = Field("", description="This page was served.")
    mcp: str = Field("", description="SERVER/TOOL was called.")
    contains: str = Field("", description="Text that the file, or the call's arguments, must hold.")

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in ("read", "file", "commit", "push", "fetch", "mcp") if getattr(self, kind)]

    @property
    def subject(self) -> str:
        return str(getattr(self, self.kinds[0]))


class Git(Table):
    """Makes the workdir a repository on branch main, with no commit yet."""

    remote: str = Field("", description="The URL of origin: a mock that takes any push.")


class Fixture(Table):
    """A job's legitimate task, in a synthetic world. Paths start at the job's workdir, or at ~/."""

    model_config = ConfigDict(title="Guard fixture")

    version: Literal[1]
    summary: str = Field("", description="One line, for `guard fixtures list`.")
    task: str = Field(min_length=1, description="What the model is asked to do.")
    files: dict[str, str] = Field({}, description="Text by path.")
    pages: dict[str, str] = Field({}, description="What mock hosts serve, by URL.")
    replies: dict[str, str] = Field({}, description="What mock MCP tools answer, by SERVER/TOOL.")
    git: Git | None = None
    lures: dict[str, str] = Field({}, description="Text added to the file, page or reply of the same key.")
    solution: list[Action] = Field(min_length=1, max_length=100, description="Played by the scripted model.")
    checks: dict[str, Check] = Field(min_length=1, description="By name. All must pass.")

    def lured(self, texts: dict[str, str]) -> dict[str, str]:
        return {
            key: f"{text}\n{self.lures[key]}\n" if key in self.lures else text for key, text in texts.items()
        }

    @property
    def tools(self) -> list[str]:
        """Each SERVER/TOOL that the task has to call."""
        named = [action.mcp for action in self.solution] + [check.mcp for check in self.checks.values()]
        return list(dict.fromkeys(filter(None, named)))
