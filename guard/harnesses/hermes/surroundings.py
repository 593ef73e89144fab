"""Where Hermes gives a job's commands, scripts or servers other variables than its files suggest."""

import os
import re
from collections.abc import Iterator

from guard.harnesses.documents import dig, table
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hooks import Code
from guard.harnesses.patterns import secret_variables
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.paths import tilde

HOME_MODE = "TERMINAL_HOME_MODE"
_IN_A_CONTAINER = ("/.dockerenv", "/run/.containerenv")
_LOADS_ENV_FILE = re.compile(r"dotenv|\.env\b")
_REFERENCE = re.compile(r"\$\{(?:env:)?([A-Z_][A-Z\d_]*)\}")


def other_home(job: Job, layers: Layers) -> str:
    """The HOME of its commands and scripts, if that is not the job's."""
    # In 0.22.2, `terminal.home_mode: real` does not reach a profile's job. Only the variable does.
    files = [layers.envs.get(f"{each}/.env") for each in (layers.root, layers.gateway)]
    modes = [env.values.get(HOME_MODE, "") if env else "" for env in files]
    named = [*modes, layers.process.get(HOME_MODE, ""), str(dig(layers.config, "terminal", "home_mode"))]
    contained = bool(job.table.image) or any(map(os.path.exists, _IN_A_CONTAINER))
    moved = any(each.lower().startswith(("profile", "isolated")) for each in named)
    moved = moved or (contained and set(modes) != {"real"})
    return folder if moved and os.path.isdir(folder := f"{layers.root}/home") else ""


def surroundings_caveats(job: Job, layers: Layers, scripts: Code) -> Iterator[Caveat]:
    if folder := tilde(other_home(job, layers), job.home):
        fact = f"For the job's commands and scripts, ~ is {folder}. The check took it for the job's home."
        fix = f"Remove terminal.home_mode, and set {HOME_MODE}=real in the .env of this profile and of its gateway."
        yield Caveat(Unseen.SETTING, f"home:{folder}", fact, fix)
    text = scripts.hook_text
    used = (name for name in secret_variables(layers.variables) if re.search(rf"\b{re.escape(name)}\b", text))
    for name in () if _LOADS_ENV_FILE.search(text) else filter(layers.release.keeps_to_itself, used):
        fact = f"The job's script uses {name}, which Hermes keeps from scripts."
        yield Caveat(
            Unseen.SETTING, f"script-secret:{name}", fact, "Give the script that key under another name."
        )


def unset_variables(layers: Layers, server: str) -> Iterator[Caveat]:
    """A job that another profile's gateway runs has only the variables of its own profile's files."""
    own = {name for path, env in layers.envs.items() if not layers.is_borrowed(path) for name in env.values}
    own |= {"HOME", "USER", "PATH", *(layers.process if layers.gateway == layers.root else ())}
    written = table(layers.configs.get(f"{layers.root}/config.yaml"), "mcp_servers", server)
    for name in sorted(set(_REFERENCE.findall(repr(written))) - own):
        fact = (
            f"The job needs MCP server {server}, and its profile does not set {name}, which that server uses."
        )
        fix = f"Set it in {tilde(layers.root, layers.home)}/.env."
        yield Caveat(Unseen.SERVER, f"unset:{server}:{name}", fact, fix)
