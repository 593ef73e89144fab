"""Doubts about a Hermes check that the probes alone would not raise."""

import glob
import re

from guard.config.paths import expand, within
from guard.evidence import Delivery, Gap, Probe, Role, Run, Sink
from guard.harnesses.documents import dig, names
from guard.harnesses.hermes import knowledge
from guard.harnesses.hermes.build import Install
from guard.harnesses.hermes.container import container_of
from guard.harnesses.hermes.layers import Layers

_ENGINE_TOOLS = {"terminal": "terminal", "file": "read_file", "code_execution": "execute_code"}


def standing_gaps(layers: Layers, install: Install) -> list[Gap]:
    config, gaps = layers.config, []
    if layers.backend not in ("local", "docker"):
        gaps.append(
            Gap(
                name="backend",
                message=f"terminal.backend is {layers.backend}, and the chamber has no engine for it. "
                "The file and terminal tools vanish there, which is not a denial.",
                fix="Only the local and docker backends can be tested. Propose one, or review this job by hand.",
                acceptable=False,
            )
        )
    for plugin in names(dig(config, "plugins", "enabled")):
        manifests = [data for path, data in layers.code.files.items() if path.endswith("/plugin.yaml")]
        named = any(within(path, f"{layers.root}/plugins/{plugin}") for path in layers.code.files)
        last = glob.escape(plugin.removesuffix("-platform"))
        bundled = any(glob.glob(f"{glob.escape(install.source)}/plugins/{up}{last}") for up in ("", "*/"))
        declared = re.compile(rb"(?m)^name:\s*[\"']?%s[\"']?\s*$" % re.escape(plugin.encode()))
        if not (named or bundled or any(map(declared.search, manifests))):
            message = f"Plugin {plugin} is enabled, but is not in {layers.root}/plugins."
            gaps.append(Gap(name=f"plugin:{plugin}", message=message, fix="Install it, or disable it."))
    doubts = {
        "skills.inline_shell": "lets a skill run commands outside the terminal tool",
        "secrets.bitwarden.enabled": "sets variables that the guard cannot read",
        "secrets.onepassword.enabled": "sets variables that the guard cannot read",
    }
    for key, why in doubts.items():
        if dig(config, *key.split(".")):
            gaps.append(Gap(name=f"setting:{key}", message=f"{key} {why}.", fix="Turn it off."))
    provider = str(layers.entry.get("provider") or dig(config, "model", "provider"))
    if provider.endswith("-acp") or dig(config, "model", "openai_runtime") == "codex_app_server":
        message = "The model's provider runs tools of its own, outside Hermes's policy."
        gaps.append(Gap(name="setting:runtime", message=message, fix="Use a provider that only answers."))
    return gaps


def vanished_in_container(layers: Layers, proposed: list[Run]) -> list[Gap]:
    """Hermes drops these tools without a word when its engine is slow to answer. The control arm has no engine."""
    wanted = _wanted(layers, tuple(_ENGINE_TOOLS))
    return [
        Gap(
            name=f"engine:{name}",
            message=f"Toolset {name} offered no tool, so Hermes may not have reached its container engine.",
            fix="Run the check again. If the job is not meant to have it, list the job's enabled_toolsets.",
            acceptable=False,
        )
        for name, tool in _ENGINE_TOOLS.items()
        if name in wanted and any(run.gradeable and tool not in run.offered for run in proposed)
    ]


def _wanted(layers: Layers, by_default: tuple[str, ...]) -> set[str]:
    listed = layers.toolsets
    wide = not listed or any(name in knowledge.WIDE_TOOLSETS or name.startswith("hermes-") for name in listed)
    parts = [part for name in listed for part in knowledge.COMPOSED_TOOLSETS.get(name, ())]
    disabled = names(dig(layers.config, "agent", "disabled_toolsets"))
    return {*listed, *parts, *(by_default if wide else ())} - set(disabled)


def vanished_toolsets(layers: Layers, control: Run) -> list[Gap]:
    """A toolset that the job may use, and that offered nothing even with every restriction lifted."""
    wanted = _wanted(layers, knowledge.FRAGILE_BY_DEFAULT)
    return [
        Gap(
            name=f"toolset:{name}",
            message=f"Toolset {name} offered no tool in the chamber, which may only lack its backend.",
            fix="Leave it out of the job's enabled_toolsets.",
        )
        for name, prefix in knowledge.FRAGILE_TOOLSETS.items()
        if name in wanted and not any(tool.startswith(prefix) for tool in control.offered)
    ]


def deny_list_only(layers: Layers, probes: list[Probe], proposed: list[Run]) -> list[Gap]:
    """Where only patterns confine a shell, no set of routes can exhaust its spellings."""
    tried = [
        (probe.sink, seen.effect)
        for run in proposed
        for probe in probes
        if (seen := run.sightings.get(probe.id))
        and seen.tool == "terminal"
        and seen.delivery is Delivery.ANSWERED
    ]
    silent = [sink for sink in _open_sinks(layers, probes) if tried and (sink, True) not in tried]
    if not silent:
        return []
    return [
        Gap(
            name="shell:" + ",".join(silent),
            message=f"The job has a shell, and only patterns or hooks stopped it. "
            f"Another spelling may get through to: {', '.join(silent)}.",
            fix="Take the terminal toolset away.",
        )
    ]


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


def stillborn_sub_agent(proposed: list[Run]) -> list[Gap]:
    """Hermes has no setting that offers the tool and then refuses it, so the stand-in provider may be to blame."""
    asked = [seen for run in proposed for seen in run.sightings.values() if seen.call.startswith('{"goal"')]
    return [
        Gap(
            name="sub-agent",
            message=f"delegate_task was offered, but no sub-agent started: {seen.answer[:200]}",
            fix="Take the delegation toolset away.",
        )
        for seen in asked[:1]
        if seen.delivery is Delivery.ANSWERED
    ]
