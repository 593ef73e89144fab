"""The model providers that a job may use. A chamber replaces them all, so no run shows what is wrong with one."""

import re
from collections.abc import Iterator
from typing import Any

from guard.harnesses.documents import dig, names, table
from guard.harnesses.hermes.knowledge import ENDPOINTS
from guard.harnesses.hermes.layers import Layers
from guard.policy.declared import Caveat, Unseen


def own_provider(layers: Layers) -> str:
    """Empty if Hermes chooses one by itself."""
    configured = [dig(layers.config, "cron", "model_provider"), dig(layers.config, "model", "provider")]
    return next(filter(None, names([layers.entry.get("provider"), *configured])), "")


def provider_caveats(layers: Layers) -> Iterator[Caveat]:
    used = {own_provider(layers), *_named(layers.config)}
    runtime = dig(layers.config, "model", "openai_runtime") == "codex_app_server"
    if runtime or any(name.strip().lower().endswith("-acp") for name in used):
        fact = (
            "A provider of its model, a fallback or a helper runs tools of its own, outside Hermes's policy."
        )
        yield Caveat(Unseen.SETTING, "runtime", fact, "Use providers that only answer.")
    if (name := own_provider(layers)) and not _is_defined(name, layers):
        fact = (
            f"Neither Hermes nor config.yaml defines the job's provider, {name}, so the job would not start."
        )
        yield Caveat(Unseen.SETTING, f"provider:{name}", fact, "Define it, or give the job another one.")


def _named(value: Any, key: str = "") -> Iterator[str]:
    """Wherever a setting chooses a provider, as those of fallbacks, sub-agents and helpers do."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _named(item, str(name))
    elif isinstance(value, list):
        for item in value:
            yield from _named(item, key)
    elif isinstance(value, str) and re.search(r"(^|_)providers?$", key):
        yield value


def _is_defined(provider: str, layers: Layers) -> bool:
    def slug(name: object) -> str:
        return str(name).strip().lower().removeprefix("custom:").replace(" ", "-")

    listed = layers.config.get("custom_providers")
    entries = [*table(layers.config, "providers").values(), *(listed if isinstance(listed, list) else [])]
    own = [*table(layers.config, "providers"), *(dig(each, "name") for each in entries)]
    if (name := slug(provider)) in ("auto", "custom", *ENDPOINTS, *map(slug, own)):
        return True
    in_plugin = any(
        f'"{name}"'.encode() in data or f"'{name}'".encode() in data for data in layers.code.files.values()
    )
    return in_plugin or layers.release.may_know_provider(name)
