"""What an image on the engine holds. The guard never pulls one."""

import shlex
from dataclasses import dataclass
from functools import cached_property

from docker.errors import ImageNotFound

from guard.errors import ChamberError
from guard.run.engine.connection import Api, connected
from guard.run.engine.leases import leased

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LIST = 'for d in "$@"; do for f in "$d"/*; do [ -f "$f" ] && [ -x "$f" ] && echo "$f"; done; done; true'


@dataclass(frozen=True)
class Image:
    name: str
    id: str
    env: dict[str, str]
    architecture: str

    @cached_property
    def path(self) -> list[str]:
        return [folder for folder in self.env.get("PATH", _PATH).split(":") if folder]

    def programs(self, folders: list[str]) -> frozenset[str]:
        with connected() as api, leased(api) as lease:
            argv = ["/bin/sh", "-c", _LIST, "sh", *folders]
            code, said = lease.run(lease.container(self.id, argv, {"CapDrop": ["ALL"]}, user="0"))
        if code:
            raise ChamberError(f"image {self.name} cannot list its programs", "Use an image with /bin/sh.")
        return frozenset(said.splitlines())


def inspect(api: Api, name: str) -> Image:
    try:
        found = api.inspect_image(name)
    except ImageNotFound:
        advice = f"{shlex.join(['docker', 'pull', name])}, or build it. Then check again."
        raise ChamberError(f"the Docker engine has no image {name}", advice) from None
    pairs = (text.partition("=") for text in (found.get("Config") or {}).get("Env") or [])
    return Image(name, found["Id"], {key: value for key, _, value in pairs}, found["Architecture"])


def find_image(name: str) -> Image:
    with connected() as api:
        return inspect(api, name)


def image_id(name: str) -> str:
    """For a lock. An image that cannot be found matches no approved one."""
    try:
        return find_image(name).id
    except ChamberError:
        return "missing"
