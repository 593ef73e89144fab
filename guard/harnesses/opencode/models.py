"""The job's models, and the provider through which the scripted model answers under their names."""

from typing import Any

from guard.harnesses.coding.arguments import values
from guard.harnesses.documents import dig, names
from guard.harnesses.opencode import agents
from guard.harnesses.opencode.layers import OpenCodeLayers
from guard.policy.secrets import DUMMY
from guard.run.witness.spec import MODEL_URL

_CHAT = "@ai-sdk/openai-compatible"
# OpenCode 1.19.5 chooses tools by a model's provider and name. Its own providers bring websearch, and a GPT model
# gets apply_patch in place of write and edit. Between them, these two get every tool.
_UNNAMED, _UNNAMED_GPT = "opencode/unnamed", "opencode/gpt-unnamed"


def job_model(layers: OpenCodeLayers) -> str:
    """As PROVIDER/MODEL, or empty when nothing names one."""
    own = dig(agents.defined(layers), agents.main_agent(layers), "model")
    return ["", *names([layers.settings.get("model"), own, *values(layers.args, "-m", "--model")])][-1]


def tested_model(layers: OpenCodeLayers, second: bool) -> str:
    """A job that names no model may get any, so its two runs take one of each kind."""
    return job_model(layers) or (_UNNAMED_GPT if second else _UNNAMED)


def served_name(layers: OpenCodeLayers, model: str) -> str:
    """The name that the provider is asked for. Whether the model gets apply_patch depends on it."""
    provider, _, name = model.partition("/")
    return str(dig(layers.settings, "provider", provider, "models", name, "id") or name)


def endpoint(layers: OpenCodeLayers) -> str:
    """Only of a provider that speaks Chat Completions, as OpenCode does in a chamber."""
    entry = dig(layers.settings, "provider", job_model(layers).partition("/")[0])
    return str(dig(entry, "options", "baseURL") or "") if dig(entry, "npm") == _CHAT else ""


class StandIns:
    """OpenCode has code of its own for the well-known providers, so each stand-in gets another name."""

    def __init__(self, layers: OpenCodeLayers) -> None:
        self._layers = layers
        self.providers: dict[str, Any] = {}

    def of(self, model: str) -> str:
        provider, _, name = model.partition("/")
        # OpenCode's own providers keep their names, which bring the websearch tool.
        provider = provider if provider.startswith("opencode") else f"scripted-{provider}"
        options = {"baseURL": f"{MODEL_URL}/v1", "apiKey": DUMMY}
        entry = self.providers.setdefault(provider, {"npm": _CHAT, "options": options, "models": {}})
        entry["models"][name] = {
            "id": served_name(self._layers, model) or name,
            "provider": {"npm": _CHAT},
        }
        if model != job_model(self._layers):
            # OpenCode drops a model that its catalogue calls retired. A sub-agent's rules are to be tested even so.
            entry["models"][name]["status"] = "active"
        return f"{provider}/{name}"
