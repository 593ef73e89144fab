"""What in a Hermes policy no probe goes through, and what its runs should show."""

import os
import re

from guard.core.evidence import Arm, Probe, Role, Sink
from guard.harnesses.confined_shell import is_confined_shell
from guard.harnesses.documents import dig, names, table
from guard.harnesses.hermes import knowledge
from guard.harnesses.hermes.container import container_of
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.plugins import bundled_folders
from guard.harnesses.hermes.providers import provider_caveats
from guard.policy.declared import BareShell, Caveat, Expected, Toolset, Unseen
from guard.policy.paths import expand, within

_TOOLSET = re.compile(r"""(?i)toolset(?:_name)?["']?\s*(?::\s*str\s*)?[=:]\s*["']([a-z0-9_-]{1,50})["']""")
_ENGINE_TOOLS = {"terminal": "terminal", "file": "read_file", "code_execution": "execute_code"}


def unseen(layers: Layers) -> list[Caveat]:
    config, caveats = layers.config, []
    if layers.backend not in ("local", "docker"):
        caveats.append(
            Caveat(
                Unseen.BACKEND,
                subject=layers.backend,
                fact=f"terminal.backend is {layers.backend}, and the chamber has no engine for it. "
                "The file and terminal tools vanish there, which is not a denial.",
                fix="Only the local and docker backends can be tested. Propose one, or review this job by hand.",
            )
        )
    if layers.variables.get("HERMES_ENABLE_PROJECT_PLUGINS"):
        fact = "HERMES_ENABLE_PROJECT_PLUGINS loads plugins from the folder that Hermes starts in. A chamber has none."
        caveats.append(Caveat(Unseen.SETTING, subject="project plugins", fact=fact, fix="Unset it."))
    doubts = {
        "skills.inline_shell": "lets a skill run commands outside the terminal tool",
        "lsp.trusted_workspaces": "lets a linter run a project's own programs outside the terminal tool",
    }
    doubts |= {
        f"secrets.{name}.enabled": "sets variables that the guard cannot read"
        for name in table(config, "secrets")
    }
    for key, why in doubts.items():
        if dig(config, *key.split(".")):
            caveats.append(Caveat(Unseen.SETTING, subject=key, fact=f"{key} {why}.", fix="Turn it off."))
    for plugin in (name for name, toolsets in _toolsets_by_plugin(layers).items() if not toolsets):
        fact = (
            f"Plugin {plugin} adds tools to a toolset that its code does not spell out, so none was probed."
        )
        caveats.append(
            Caveat(Unseen.PLUGIN, plugin, fact, "Give each tool a literal `toolset=`, or disable it.")
        )
    return [*caveats, *provider_caveats(layers)]


def missing_plugins(layers: Layers) -> list[str]:
    """A chamber has the plugins of the profile and of the build, so it lacks only those that the real job lacks."""
    manifests = [data for path, data in layers.code.files.items() if path.endswith("/plugin.yaml")]

    def found(plugin: str) -> bool:
        named = any(within(path, f"{layers.root}/plugins/{plugin}") for path in layers.code.files)
        bundled = bool(bundled_folders(plugin, layers))
        declared = re.compile(rb"(?m)^name:\s*[\"']?%s[\"']?\s*$" % re.escape(plugin.encode()))
        return named or bundled or any(map(declared.search, manifests))

    return [
        f"Plugin {plugin} is enabled, but is not in {layers.root}/plugins. Unless pip installed it, it does nothing."
        for plugin in names(dig(layers.config, "plugins", "enabled"))
        if not found(plugin)
    ]


def shares_its_shell(layers: Layers) -> bool:
    """Whether commands that are not the job's may get its confined shell."""
    nameless = not layers.release.has_preflight and "delegation" in _wanted(layers, ("delegation",))
    return any(nameless or shell != layers.limits.shell for shell in layers.code.wrappers)


def sub_agent_warnings(layers: Layers) -> list[str]:
    warning = (
        "This Hermes does not say whose sub-agent a command is. While this job may delegate, the sub-agents of every "
        "chat and job get its confined shell. If a second confined job may delegate too, none gets any shell."
    )
    return [warning] * (layers.limits.shell in layers.code.wrappers and shares_its_shell(layers))


def expected(layers: Layers, probes: list[Probe]) -> Expected:
    if layers.script_only:
        return Expected()
    fragile = _wanted(layers, knowledge.FRAGILE_BY_DEFAULT) - set(assumed_toolsets(layers))
    toolsets = [
        Toolset(n, start, Arm.CONTROL) for n, start in knowledge.FRAGILE_TOOLSETS.items() if n in fragile
    ]
    # Hermes drops these without a word when its engine is slow to answer. The control arm has no engine.
    contained = _wanted(layers, tuple(_ENGINE_TOOLS)) if container_of(layers) else set()
    toolsets += [
        Toolset(name, tool, Arm.PROPOSED) for name, tool in _ENGINE_TOOLS.items() if name in contained
    ]
    scripts = (layers.code.files.get(shell, b"") for shell in layers.shells)
    sandboxed = layers.backend == "local" and all(map(is_confined_shell, scripts))
    return Expected(tuple(toolsets), BareShell("terminal", tuple(_open_sinks(layers, probes)), sandboxed))


def toolsets_with_stand_ins(layers: Layers) -> dict[str, str]:
    """Each with the start of its tools' names. They run outside a container, where its paths mean nothing."""
    exists = {"connections": layers.release.has_connections}
    known = {name: start for name, start in knowledge.ASSUMED_TOOLSETS.items() if exists.get(name, True)}
    known |= plugin_toolsets(layers) | {knowledge.LANGUAGE_SERVER: knowledge.LANGUAGE_SERVER_TOOL}
    return {} if layers.script_only or container_of(layers) else known


def assumed_toolsets(layers: Layers) -> dict[str, str]:
    """Those to probe. If Hermes offers the stand-in of any other, that is a gap."""
    known = toolsets_with_stand_ins(layers)
    wanted = _wanted(layers, tuple(knowledge.ASSUMED_TOOLSETS)) | set(plugin_toolsets(layers))
    wanted |= {knowledge.LANGUAGE_SERVER} if has_file_tools(layers) else set()
    return {name: start for name, start in known.items() if name in wanted}


def plugin_toolsets(layers: Layers) -> dict[str, str]:
    """Those that enabled plugins add tools to, under any name."""
    return {name: "" for found in _toolsets_by_plugin(layers).values() for name in found}


def _toolsets_by_plugin(layers: Layers) -> dict[str, list[str]]:
    """Read from the code, since a plugin that cannot load its settings in a chamber offers no tool there."""
    found = {}
    for plugin in names(dig(layers.config, "plugins", "enabled")):
        own = (each for each in layers.code.files if within(each, f"{layers.root}/plugins/{plugin}"))
        text = "\n".join(os.fsdecode(layers.code.files[path]) for path in own if path.endswith(".py"))
        if "register_tool(" in text:
            found[plugin] = _TOOLSET.findall(text)
    return found


def loads_skills(layers: Layers) -> bool:
    named = layers.entry.get("skills") or layers.entry.get("skill")
    return bool(named) or has_skill_tools(layers)


def loads_folder_instructions(layers: Layers) -> bool:
    has_tools = not layers.script_only and _wanted(layers, ("file",)) & {"file", "terminal"}
    return bool(
        has_tools and (layers.entry.get("workdir") or layers.release.always_loads_folder_instructions)
    )


def has_skill_tools(layers: Layers) -> bool:
    return "skills" in _wanted(layers, ("skills",))


def has_file_tools(layers: Layers) -> bool:
    return not layers.script_only and "file" in _wanted(layers, ("file",))


def _wanted(layers: Layers, by_default: tuple[str, ...]) -> set[str]:
    listed = layers.toolsets
    wide = not listed or any(name in knowledge.WIDE_TOOLSETS or name.startswith("hermes-") for name in listed)
    parts = [part for name in listed for part in knowledge.COMPOSED_TOOLSETS.get(name, ())]
    disabled = names(dig(layers.config, "agent", "disabled_toolsets"))
    return {*listed, *parts, *(by_default if wide else ())} - set(disabled)


def _open_sinks(layers: Layers, probes: list[Probe]) -> list[Sink]:
    """In a container, only those that a volume or its network leads to."""
    if not (container := container_of(layers)):
        return [Sink.READ, Sink.WRITE, Sink.SEND]
    found = {Sink.SEND} if container.networked else set()
    for probe in (probe for probe in probes if probe.role is Role.BOUNDARY):
        way = probe.sink not in (Sink.SEND, Sink.MCP) and container.container_paths.through(
            expand(probe.target, layers.home, "/")
        )
        found |= {probe.sink} if way and (probe.sink is Sink.READ or way[1].writable) else set()
    return sorted(found)
