"""Where a harness comes from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Npm:
    name: str
    program: str
    start: str
    """The command that starts it on Linux from its folder, `{package}`, without its install scripts."""

    @property
    def install_command(self) -> str:
        return f"npm install -g {self.name}"


@dataclass(frozen=True)
class PyPI:
    name: str
    program: str
    extras: str
    module: str
    """Its `main` starts the harness."""

    @property
    def install_command(self) -> str:
        return f"uv tool install '{self.name}{self.extras}'"


Package = Npm | PyPI
