"""Hosts that Hermes itself talks to for a job. No tool makes those calls, so no probe is refused."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from guard.core.evidence import MEMORY
from guard.harnesses.documents import dig, table
from guard.harnesses.hermes.caveats import has_file_tools
from guard.harnesses.hermes.layers import Layers
from guard.policy.declared import Caveat, Unseen
from guard.policy.needs import Need


def memory_outlets(layers: Layers) -> list[str]:
    """A memory provider gets the job's turns, and may keep them on another host, where every chat recalls them."""
    provider = str(dig(layers.config, "memory", "provider") or "builtin")
    gets_turns = provider != "builtin" and layers.release.jobs_get_memories and not layers.script_only
    return [MEMORY + re.sub(r"[^a-z0-9_-]", "-", provider.lower())] * gets_turns


def traffic_caveats(layers: Layers, needs: list[Need]) -> Iterator[Caveat]:
    if sends_scans(layers, needs):
        fact = "read_file sends a scanned PDF to Firecrawl, and no need names the web."
        yield Caveat(Unseen.SETTING, "hosted-ocr", fact, "Set file_tools.hosted_ocr to false.")
    listed = (each for each in table(layers.config, "hooks").values() if isinstance(each, list))
    for host in dict.fromkeys(_host(url) for hooks in listed for hook in hooks if (url := dig(hook, "url"))):
        fact = f"A hook posts the job's calls and their answers to {host}."
        yield Caveat(Unseen.SETTING, f"webhook:{host}", fact, "Run the job in a profile without that hook.")
    if url := str(layers.entry.get("monitor_url") or ""):
        if not url.lower().startswith(("http://", "https://")):
            fact = "The job's monitor_url does not start with http:// or https://, so Hermes never starts the job."
            yield Caveat(Unseen.SETTING, "monitor:scheme", fact, "Correct it with `hermes cron edit`.")
        elif not {Need("fetch", host := _host(url)), Need("fetch", "*")} & set(needs):
            fact = f"The job's monitor fetches from {host}, which no need names."
            yield Caveat(Unseen.SETTING, f"monitor:{host}", fact, f"Add the need fetch:{host}.")


def sends_scans(layers: Layers, needs: list[Need]) -> bool:
    wanted = any(
        need.is_search or need in (Need("fetch", "*"), Need("fetch", "api.firecrawl.dev")) for need in needs
    )
    is_on = (
        layers.variables.get("FIRECRAWL_API_KEY")
        and dig(layers.config, "file_tools", "hosted_ocr") is not False
    )
    return bool(is_on) and not wanted and has_file_tools(layers) and layers.release.has_hosted_ocr


def _host(url: object) -> str:
    try:
        return urlsplit(str(url)).hostname or "a host"
    except ValueError:
        return "a host"
