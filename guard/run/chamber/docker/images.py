"""Build the images of a chamber from a base image, once for each build of the harness and the witness."""

import contextlib
import hashlib
import importlib.metadata
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from docker.errors import APIError

import guard
from guard.errors import ChamberError
from guard.run.chamber.docker.archive import Archive
from guard.run.engine.connection import Api
from guard.run.engine.images import Image
from guard.run.engine.leases import LABEL, leased
from guard.run.installer import install_for_linux

WITNESS = "/opt/guard-witness"
_REPOSITORY = "agent-policy-guard/chamber"
_PURPOSE = "agent-policy-guard.image"
_LIBRARIES = ("aiohttp", "dnslib", "trustme")
# Each program that probes or a harness's sandbox use, with its Debian package.
_PYTHON = {"python3": "python3"}
_TOOLS = _PYTHON | {name: name for name in ("bash", "curl", "git", "socat", "strace", "wget")}
_TOOLS |= {"bwrap": "bubblewrap", "rg": "ripgrep", "ps": "procps"}
_INSTALL = """wanted=
for pair in "$@"; do command -v "${pair%=*}" >/dev/null || wanted="$wanted ${pair#*=}"; done
[ -z "$wanted" ] || { echo "It lacks$wanted." && apt-get update -qq &&
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $wanted; }
"""
_DESCRIBE = """import platform as p
print(".".join(p.python_version_tuple()[:2]), p.machine(), p.libc_ver()[0] or "musl")"""
_OTHER_BASE = "Set base_image to a Debian or Ubuntu image with Python 3.11 or later (docs/docker.md)."


@dataclass(frozen=True)
class Platform:
    python: str
    machine: str
    musl: bool


class Builder:
    def __init__(self, api: Api, base: Image, cache: Path) -> None:
        self._api, self._base, self._cache = api, base, cache

    def witness(self) -> str:
        source = Path(guard.__file__).parent
        files = [source / name for name in ("__init__.py", "text.py", "run/__init__.py")]
        files += sorted((source / "run/witness").rglob("*.py"))
        libraries = [f"{name}=={importlib.metadata.version(name)}" for name in _LIBRARIES]
        parent = self.with_programs(_PYTHON)

        def fill(archive: Archive) -> None:
            platform = self.platform(parent)
            with tempfile.TemporaryDirectory(dir=self._cache) as folder:
                install_for_linux(libraries, Path(folder), self._cache, *vars(platform).values())
                archive.copy(folder, WITNESS)
            for file in files:
                archive.copy(str(file), f"{WITNESS}/guard/{file.relative_to(source)}")

        contents = json.dumps([libraries, [file.read_text("utf-8") for file in files]])
        return self.derive(parent, "witness", contents, fill, ["python3", "-m", "compileall", "-q", WITNESS])

    def with_tools(self) -> str:
        return self.with_programs(_TOOLS)

    def with_programs(self, programs: dict[str, str]) -> str:
        """The one step that may use the engine's network. No harness runs in it."""
        pairs = [f"{program}={package}" for program, package in programs.items()]
        argv = ["/bin/sh", "-c", _INSTALL, "sh", *pairs]
        return self.derive(self._base.id, " ".join(programs), "", None, argv, network="default")

    def platform(self, image: str) -> Platform:
        with leased(self._api) as lease:
            _, said = lease.run(lease.container(image, ["python3", "-c", _DESCRIBE], {}, user="0"))
        words = said.split()
        if len(words) != 3 or not words[0].startswith("3.") or int(words[0][2:]) < 11:
            raise ChamberError(f"image {self._base.name} has no Python 3.11 or later", _OTHER_BASE)
        return Platform(words[0], words[1], words[2] == "musl")

    def derive(
        self,
        parent: str,
        purpose: str,
        contents: str,
        fill: Callable[[Archive], None] | None,
        argv: list[str] | None = None,
        network: str = "none",
        after_fill: Callable[[str], None] | None = None,
    ) -> str:
        """A new image replaces the older ones of the same purpose and base."""
        api, slot = self._api, _short(self._base.name, purpose)
        tag = _short(parent, slot, contents, argv)
        if found := api.images(f"{_REPOSITORY}:{tag}", quiet=True):
            return str(found[0])
        older = api.images(_REPOSITORY, filters={"label": f"{_PURPOSE}={slot}"})
        with leased(api) as lease:
            container = lease.container(parent, argv or ["/bin/true"], {"NetworkMode": network}, user="0")
            if fill:
                with tempfile.TemporaryFile(dir=self._cache) as file:
                    fill(archive := Archive(file))
                    api.put_archive(container, "/", archive.finished())
            if after_fill:
                after_fill(container)
            code, said = lease.run(container) if argv else (0, "")
            if code:
                words = " ".join(said.split())
                words = words if len(words) < 300 else f"{words[:100]} … {words[-200:]}"
                raise ChamberError(
                    f"an image could not be built from {self._base.name}: {words}", _OTHER_BASE
                )
            made = api.commit(container, _REPOSITORY, tag, conf={"Labels": {_PURPOSE: slot, LABEL: ""}})
        for name in (name for image in older for name in image["RepoTags"] or []):
            with contextlib.suppress(APIError):
                if name.startswith(f"{_REPOSITORY}:") and not name.endswith(tag):
                    api.remove_image(name)
        return str(made["Id"])


def _short(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
