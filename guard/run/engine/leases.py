"""Containers and volumes that do not outlive their check, even one that was killed."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from typing import Any

from docker.errors import APIError

from guard.policy import mac
from guard.run.engine.connection import Api

LABEL = "agent-policy-guard.lease"
_SPARE_SECONDS = 3600


class Lease:
    def __init__(self, api: Api, seconds: float) -> None:
        self.api = api
        self.value = (
            f"{os.getpid()} {int(time.time() + seconds + _SPARE_SECONDS)} {secrets.token_hex(8)} {_here()}"
        )

    def volume(self) -> str:
        return str(
            self.api.create_volume(f"guard-{secrets.token_hex(8)}", labels={LABEL: self.value})["Name"]
        )

    def container(self, image: str, argv: list[str], host: dict[str, Any], **options: Any) -> str:
        """Nothing of the image's own start-up runs, and nothing is logged to the engine's disk."""
        made = self.api.create_container(
            image,
            entrypoint=argv[:1],
            command=argv[1:],
            labels={LABEL: self.value},
            host_config={"LogConfig": {"Type": "none"}, "NetworkMode": "none"} | host,
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,
            **options,
        )
        return str(made["Id"])

    def run(self, container: str) -> tuple[int, str]:
        output = self.api.attach(container, stream=True)
        self.api.start(container)
        said = b"".join(output).decode(errors="replace")
        return self.api.wait(container)["StatusCode"], said


@contextlib.contextmanager
def leased(api: Api, seconds: float = 0) -> Iterator[Lease]:
    """Removal goes by label, so it also finds what was being created when an interrupt came."""
    lease = Lease(api, seconds)
    try:
        yield lease
    finally:
        _remove(api, lease.value)


def remove_abandoned(api: Api) -> None:
    containers, volumes = _labelled(api, LABEL)
    for value in {each["Labels"][LABEL] for each in (*containers, *volumes)}:
        if _abandoned(value):
            _remove(api, value)


def _labelled(api: Api, label: str) -> tuple[list[Any], list[Any]]:
    wanted = {"label": label}
    return api.containers(all=True, filters=wanted), api.volumes(filters=wanted)["Volumes"] or []


def _remove(api: Api, value: str) -> None:
    containers, volumes = _labelled(api, f"{LABEL}={value}")
    # A refusal means that another guard is removing the same thing.
    for container in containers:
        with contextlib.suppress(APIError):
            api.remove_container(container["Id"], v=True, force=True)
    for volume in volumes:
        with contextlib.suppress(APIError):
            api.remove_volume(volume["Name"])


def _abandoned(value: str) -> bool:
    """Another machine may share the engine. Its leases are left until their time is up."""
    try:
        pid, until, _, machine = value.split(" ", 3)
        if time.time() > int(until):
            return True
        if machine == _here():
            os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except (ValueError, OverflowError, PermissionError):
        pass
    return False


def _here() -> str:
    namespace = os.readlink("/proc/self/ns/pid") if os.path.exists("/proc/self/ns/pid") else ""
    return f"{mac.machine_name()}/{namespace}"
