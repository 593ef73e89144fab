"""What the proxy must know of each provider's dialect: where a call goes, and what its answer reports."""

import contextlib
import json
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

_INPUT = (
    "prompt_tokens",
    "input_tokens",
    "promptTokenCount",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
)
_OUTPUT = ("completion_tokens", "output_tokens", "candidatesTokenCount", "thoughtsTokenCount")
_ANY_MODEL_CAN = 8192
_LEAST_THINKING, _LEAST_GOOGLE_THINKING = 1024, 512
"""The smallest budgets that every model of Anthropic's, and of Google's, accepts."""


@dataclass(frozen=True)
class Call:
    asked: str
    """The model that the harness asked for."""
    url: str
    headers: dict[str, str]
    body: bytes


def upstream_call(
    path: str, raw: bytes, base_url: str, key: str, substitute: str | None, reply_limit: int
) -> Call | None:
    """The call to make for a request, or None when that is not a model call. Nothing of its path is passed on."""
    try:
        body = dict(json.loads(raw))
    except (ValueError, TypeError, RecursionError):
        return None
    base, headers = base_url.rstrip("/"), {"Authorization": f"Bearer {key}"}
    if named := re.fullmatch(r"/v1(?:beta)?/models/([\w.-]+):(generateContent|streamGenerateContent)", path):
        asked, headers = named[1], {"x-goog-api-key": key}
        method = named[2] + "?alt=sse" * named[2].startswith("stream")
        url = f"{base.removesuffix('/v1beta')}/v1beta/models/{quote(substitute or asked)}:{method}"
        body.pop("model", None)
        settings = body.get("generationConfig")
        body["generationConfig"] = _limited(
            settings if isinstance(settings, dict) else {}, "maxOutputTokens", reply_limit
        )
    elif path in ("/v1/chat/completions", "/v1/responses", "/v1/messages"):
        asked, url = str(body.get("model")), base + path.removeprefix("/v1")
        # Some routers take a list of other models to fall back on.
        body = {name: value for name, value in body.items() if name != "models"} | {
            "model": substitute or asked
        }
        name = "max_output_tokens" if path == "/v1/responses" else "max_tokens"
        body = _limited(
            body, "max_completion_tokens" if "max_completion_tokens" in body else name, reply_limit
        )
        if path == "/v1/messages":
            url, headers = base.removesuffix("/v1") + path, {"x-api-key": key}
        elif path == "/v1/chat/completions" and body.get("stream"):
            body["stream_options"] = {"include_usage": True}
    else:
        return None
    return Call(
        asked, url, (headers if key else {}) | {"Content-Type": "application/json"}, json.dumps(body).encode()
    )


def _limited(settings: dict[str, Any], name: str, limit: int) -> dict[str, Any]:
    """With no limit of the harness's own, a high one is left out: a provider may refuse it."""
    own = settings.get(name)
    if limit >= (own if isinstance(own, int) else _ANY_MODEL_CAN):
        return settings
    return _with_room_to_answer(settings | {name: limit}, limit)


def _with_room_to_answer(settings: dict[str, Any], limit: int) -> dict[str, Any]:
    """Thinking counts towards a reply's limit, and Anthropic refuses a budget that is not below it."""
    for table, key in (
        ("thinking", "budget_tokens"),
        ("reasoning", "max_tokens"),
        ("thinkingConfig", "thinkingBudget"),
    ):
        budget = settings[table].get(key) if isinstance(settings.get(table), dict) else None
        if not isinstance(budget, int) or budget < limit:
            continue
        if table == "thinkingConfig":  # Some of Google's models cannot do without.
            settings[table] = settings[table] | {key: min(budget, max(_LEAST_GOOGLE_THINKING, limit // 2))}
        elif limit > _LEAST_THINKING:
            settings[table] = settings[table] | {key: max(_LEAST_THINKING, limit // 2)}
        else:
            del settings[table]
            _drop_thinking_edits(settings)
    return settings


def _drop_thinking_edits(settings: dict[str, Any]) -> None:
    """Asking to have old thinking cleared is an error once thinking is off."""
    management = settings.get("context_management")
    if isinstance(management, dict) and isinstance(edits := management.get("edits"), list):
        kept = [e for e in edits if not (isinstance(e, dict) and "clear_thinking" in str(e.get("type")))]
        settings["context_management"] = management | {"edits": kept}
        if not kept:
            del settings["context_management"]


@dataclass
class Report:
    """Gathered from an answer, whole or event by event."""

    counts: dict[str, int] = field(default_factory=dict)
    served: str = ""
    complete: bool = False
    size: int = 0

    @property
    def tokens(self) -> int:
        return sum(self.counts.values())

    def read(self, data: bytes, streamed: bool) -> None:
        self.size += len(data)
        with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
            event = json.loads(data.removeprefix(b"data:") if streamed else data)
            for part in (event, event.get("response") or {}, event.get("message") or {}):
                self._read(part)
            endings = [
                c.get("finish_reason") or c.get("finishReason")
                for c in event.get("choices") or event.get("candidates") or []
            ]
            ended = any(endings) or event.get("type") in (
                "response.completed",
                "response.incomplete",
                "message_stop",
            )
            self.complete |= (ended or not streamed) and not event.get("error")

    def _read(self, part: dict[str, Any]) -> None:
        self.served = str(part.get("model") or part.get("modelVersion") or self.served)[:200]
        usage = part.get("usage") or part.get("usageMetadata") or {}
        for name in (name for name in (*_INPUT, *_OUTPUT) if isinstance(usage.get(name), int)):
            self.counts[name] = max(self.counts.get(name, 0), usage[name])
