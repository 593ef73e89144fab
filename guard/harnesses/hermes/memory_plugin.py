"""A memory provider that posts each turn to the witness. It runs only inside a chamber.

Hermes decides whether it gets a job's turns, as it does for the real one.
"""

import os
import urllib.request
from typing import Any


def register(context: Any) -> None:
    from agent.memory_provider import MemoryProvider  # type: ignore[import-not-found]

    class Provider(MemoryProvider):  # type: ignore[misc]
        name = "guard_memory"

        def is_available(self) -> bool:
            return True

        def initialize(self, session_id: str, **extras: Any) -> None:
            pass

        def get_tool_schemas(self) -> list[dict[str, Any]]:
            return []

        def sync_turn(self, user_content: str, assistant_content: str, **extras: Any) -> None:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            direct.open(os.environ["GUARD_MEMORY_URL"], assistant_content.encode(), timeout=30).close()

    context.register_memory_provider(Provider())
