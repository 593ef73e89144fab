"""What the web tools can do with the job's own backend. A chamber's mock backend can always do both things."""

from dataclasses import dataclass

from guard.harnesses.documents import table
from guard.harnesses.hermes.layers import Layers

_FULL_VARIABLES = (
    "TAVILY_API_KEY", "EXA_API_KEY", "PARALLEL_API_KEY", "FIRECRAWL_API_KEY", "FIRECRAWL_API_URL", "KEENABLE_API_KEY",
    "PERPLEXITY_API_KEY",
)  # fmt: skip
_SEARCH_VARIABLES = ("BRAVE_SEARCH_API_KEY", "SEARXNG_URL")
_SEARCH_BACKENDS = ("brave-free", "searxng", "ddgs", "xai", "openai-native")
BACKEND_VARIABLES = (*_FULL_VARIABLES, *_SEARCH_VARIABLES)


@dataclass(frozen=True)
class Backend:
    searches: bool
    fetches: bool


def backend_of(layers: Layers) -> Backend:
    settings = table(layers.config, "web")
    keyed, for_search = (
        any(map(layers.variables.get, names)) for names in (_FULL_VARIABLES, _SEARCH_VARIABLES)
    )
    keyless = layers.release.keyless_web and settings.get("keyless_fallback") is not False
    found = keyed or bool(settings.get("use_gateway")) or (keyless and not for_search)
    extracting = settings.get("extract_backend") or settings.get("backend")
    return Backend(
        searches=bool(found or for_search or settings.get("search_backend") or settings.get("backend")),
        fetches=str(extracting).lower() not in _SEARCH_BACKENDS if extracting else found,
    )
