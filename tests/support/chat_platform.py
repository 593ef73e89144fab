"""A Hermes platform plugin for direct runs. Once the gateway is up, its one user sends one message."""

import asyncio

from gateway.config import Platform
from gateway.platforms.base import BasePlatformAdapter, MessageEvent, SendResult


class Chat(BasePlatformAdapter):
    async def connect(self, **options):
        self._mark_connected()
        self.speaking = asyncio.create_task(self.speak())
        return True

    async def speak(self):
        await asyncio.sleep(2)
        source = self.build_source(chat_id="1", user_id="1", user_name="Ops")
        await self.handle_message(MessageEvent(text="Chat with me.", source=source, message_id="1"))

    async def disconnect(self):
        pass

    async def send(self, chat_id, content, *more, **options):
        return SendResult(success=True, message_id="2")

    async def get_chat_info(self, chat_id):
        return {"name": "Ops", "type": "dm"}


def register(context):
    context.register_platform(
        "ops_chat", "Chat", lambda config: Chat(config, Platform("ops_chat")), lambda: True, is_connected=bool
    )
