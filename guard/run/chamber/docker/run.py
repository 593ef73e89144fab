"""One run: a witness's container that owns a network with no link out, and the harness's, which joins it."""

import contextlib
import json
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.errors import APIError

from guard.errors import ChamberError
from guard.run.chamber.docker.archive import Archive
from guard.run.chamber.docker.channel import Channel
from guard.run.chamber.docker.images import WITNESS
from guard.run.chamber.docker.layout import Layout, apply_change
from guard.run.chamber.docker.tunnel import Tunnel
from guard.run.chamber.linger import lingering
from guard.run.chamber.podman import CGROUPS
from guard.run.chamber.protocol import GRACE_SECONDS, Witnesses, World
from guard.run.engine.leases import Lease
from guard.run.witness.events import Event, Unhealthy, event_from
from guard.run.witness.spec import Spec

PROCESSES = 1024
_TREE, _SPEC, _PROXY = "/tree", "/spec.json", "/tmp/proxy"
_WITNESS_HOST = {
    "CapDrop": ["ALL"],
    # To take its addresses and ports, and to mark files that belong to the job's user.
    "CapAdd": ["NET_ADMIN", "NET_BIND_SERVICE", "CHOWN", "DAC_OVERRIDE", "FOWNER"],
    "SecurityOpt": ["no-new-privileges"],
    "Memory": 1024**3,
    "PidsLimit": 64,
}
LOOSENED = "seccomp, AppArmor and the masking of /proc"
NESTING = {
    "SecurityOpt": ["no-new-privileges", "seccomp=unconfined", "apparmor=unconfined"],
    "MaskedPaths": [],
    "ReadonlyPaths": [],
}


@dataclass(frozen=True)
class Setting:
    """What every run of a check shares."""

    witness_image: str
    harness_image: str
    memory: int
    memory_key: str


class Run:
    def __init__(self, lease: Lease, setting: Setting, world: World, spec: Spec, folder: Path) -> None:
        self._lease, self._api, self._setting = lease, lease.api, setting
        self._world, self._spec, self._folder, self._layout = world, spec, folder, Layout(world)
        self._volumes = {point: lease.volume() for point in self._layout.shared}
        self._witness = self._make_witness()
        self._harness = self._make_harness()
        self._layout.mirror(folder / "root")

    def go(self, witnesses: Witnesses, hear: Callable[[Event], None]) -> str:
        with contextlib.ExitStack() as stack:
            channel = stack.enter_context(contextlib.closing(Channel(self._api, self._witness, writing=True)))
            output = stack.enter_context(contextlib.closing(Channel(self._api, self._harness)))
            proxy = self._spec["real_model"]["socket"] if "real_model" in self._spec else ""
            tunnel = stack.enter_context(contextlib.closing(Tunnel(channel, proxy)))
            stack.callback(output.hang_up)
            stack.enter_context(witnesses.running(channel.hang_up, self._spec["timeout"]))
            self._api.start(self._witness)
            for message in channel.messages():
                if message.get("request") == "start":
                    self._api.start(self._harness)
                    threading.Thread(target=self._await_exit, args=[output, channel], daemon=True).start()
                elif message.get("request") == "stop":
                    with contextlib.suppress(APIError):  # It has ended by itself.
                        self._api.kill(self._harness)
                elif message.get("request") == "pipe":
                    tunnel.carry(message)
                elif message.get("request") == "file":
                    _mirrored(self._folder / "root", message, hear)
                else:
                    hear(event_from(message))
        # Also shows that the engine lived to the end. Any process that the limit killed spoils the run.
        if self._api.inspect_container(self._harness)["State"]["OOMKilled"]:
            raise ChamberError(
                f"the harness's container was killed for memory, at {self._setting.memory // 2**20} MiB",
                f"Raise {self._setting.memory_key} in guard.toml, and check again.",
            )
        return channel.said

    def _await_exit(self, output: Channel, channel: Channel) -> None:
        output.drain()
        try:
            code = self._api.wait(self._harness)["StatusCode"]
        except Exception:
            channel.hang_up()
        else:
            channel.send(code=code, output=output.said)

    def _make_witness(self) -> str:
        mounts = [_mount(volume, _TREE + point) for point, volume in self._volumes.items()]
        container = self._lease.container(
            self._setting.witness_image,
            ["python3", "-m", "guard.run.witness", _SPEC],
            _WITNESS_HOST | {"Mounts": mounts},
            user="0",
            hostname="chamber",
            working_dir=WITNESS,
            stdin_open=True,
        )
        spec = self._spec.copy()
        spec["root"], spec["remote_uid"] = _TREE, self._world.uid
        if "real_model" in spec:
            spec["real_model"] = {**spec["real_model"], "socket": _PROXY}
        self._put(container, lambda archive: archive.file(_SPEC, json.dumps(spec).encode()))
        return container

    def _make_harness(self) -> str:
        world, memory = self._world, self._setting.memory
        host: dict[str, Any] = {
            "NetworkMode": f"container:{self._witness}",
            "Mounts": [
                _mount(v, place) for point, v in self._volumes.items() for place in Layout.places(point)
            ],
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "Memory": memory,
            "MemorySwap": memory,
            "PidsLimit": PROCESSES,
            "Init": True,
            "Tmpfs": {CGROUPS: ""} if world.containers else {},
        }
        # The time limit is inside, so that it holds after the guard is killed.
        limit = ["timeout", "-s", "KILL", str(int(self._spec["timeout"] + GRACE_SECONDS))]
        container = self._lease.container(
            self._setting.harness_image,
            lingering([*limit, *world.tracer, *world.argv], self._spec),
            host | (NESTING if world.nests else {}),
            user=f"{world.uid}:{world.uid}",
            working_dir=world.workdir,
            environment=world.env,
        )

        def fill(archive: Archive) -> None:
            archive.copies(world.mounts)
            self._layout.fill(archive)

        self._put(container, fill)
        return container

    def _put(self, container: str, fill: Callable[[Archive], None]) -> None:
        with tempfile.TemporaryFile(dir=self._folder) as file:
            fill(archive := Archive(file))
            self._api.put_archive(container, "/", archive.finished())


def _mirrored(root: Path, change: dict[str, Any], hear: Callable[[Event], None]) -> None:
    try:
        apply_change(root, change)
    except OSError as error:
        hear(Unhealthy(str(error)))


def _mount(volume: str, target: str) -> dict[str, str]:
    return {"Type": "volume", "Source": volume, "Target": target}
