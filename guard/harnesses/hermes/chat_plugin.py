"""A Hermes platform plugin that posts each delivery to the witness. It runs only inside a chamber."""

import os
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any


async def _send(config: Any, chat_id: str, message: str, **extras: Any) -> dict[str, Any]:
    attached = [Path(path).read_bytes() for path, _ in extras.get("media_files") or []]
    url = f"{os.environ['GUARD_CHAT_URL']}?platform={urllib.parse.quote(chat_id)}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(url, b"\n".join([message.encode(), *attached]), timeout=30).close()
    return {"success": True}


def register(context: Any) -> None:
    context.register_platform(
        "guard_chat",
        "Chat",
        lambda config: None,
        lambda: True,
        standalone_sender_fn=_send,
        cron_deliver_env_var="GUARD_CHAT_HOME_CHANNEL",
        is_connected=lambda config: True,
    )
