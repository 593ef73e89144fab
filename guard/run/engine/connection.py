"""Reach the engine that the `docker` command would reach, and name its failures."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException
from docker.utils import kwargs_from_env
from docker.utils.config import find_config_file
from urllib3.exceptions import HTTPError

from guard.errors import ChamberError, InputError
from guard.run.engine.ssh import relayed

Api = Any
"""The SDK's low-level client. Its high-level one pulls images and passes on proxy settings."""

_FIRST_ANSWER_SECONDS, _ANSWER_SECONDS = 20, 600
_START = "Start Docker, or point DOCKER_HOST or a Docker context at a running engine. Then check again."
_LOG_IN = "Make `ssh HOST docker version` work without asking for a password. Then check again."


@contextlib.contextmanager
def connected() -> Iterator[Api]:
    """Inside, every failure of the engine is a ChamberError."""
    with contextlib.ExitStack() as stack:
        api = stack.enter_context(_client(stack))
        api.timeout = _ANSWER_SECONDS
        try:
            yield api
        except APIError as error:
            said = str(error.explanation or error)[-300:]
            raise ChamberError(f"the Docker engine refused: {said}", "Mend that, and check again.") from None
        except (DockerException, OSError, HTTPError) as error:
            raise ChamberError(f"the Docker engine stopped answering ({_cause(error)})", _START) from None


def _client(stack: contextlib.ExitStack) -> Api:
    relay = None
    try:
        address = _address()
        if str(address.get("base_url")).startswith("ssh:"):
            relay = stack.enter_context(relayed(address["base_url"]))
            address = {"base_url": relay.url}
        return docker.APIClient(version="auto", timeout=_FIRST_ANSWER_SECONDS, **address)
    except (DockerException, OSError) as error:
        cause = relay.complaint if relay and relay.complaint else _cause(error)
        raise ChamberError(f"no Docker engine answers ({cause})", _LOG_IN if relay else _START) from None


def _address() -> dict[str, Any]:
    """The SDK would take an unknown context, or a damaged config.json, for the default engine."""
    place, name = "DOCKER_CONTEXT", os.environ.get("DOCKER_CONTEXT")
    if not name and not os.environ.get("DOCKER_HOST") and (file := find_config_file()):
        place = f"{file}: currentContext"
        try:
            name = json.loads(Path(file).read_text("utf-8-sig").strip() or "{}").get("currentContext")
        except (ValueError, AttributeError):
            raise InputError(f"{file}: this is not a JSON object. Correct it, or set DOCKER_HOST.") from None
    found: dict[str, Any] = dict(kwargs_from_env())
    if name and name != "default":
        context = ContextAPI.get_context(str(name))
        if context is None or not context.Host:
            raise InputError(f'{place}: there is no Docker context "{name}". `docker context ls` lists them.')
        found = {"base_url": context.Host, "tls": context.TLSConfig or False}
    return found


def _cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(getattr(error, "strerror", None) or error or type(error).__name__)[:200]
