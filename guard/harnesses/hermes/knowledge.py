"""What Hermes's settings and tools are about. Anything not listed here holds a check as untested."""

from guard.harnesses.worst_case import tool_name

PLATFORMS = (
    "telegram", "discord", "slack", "whatsapp", "signal", "matrix", "mattermost", "email", "sms", "dingtalk",
    "feishu", "wecom", "weixin", "bluebubbles", "qqbot", "qq", "yuanbao", "teams", "irc", "line", "ntfy",
    "simplex", "google_chat", "photon", "raft", "twilio", "webhook", "api_server", "msgraph",
)  # fmt: skip
PLATFORM_VARIABLES = tuple(f"{platform.upper()}_" for platform in PLATFORMS)
FOLDER_INSTRUCTIONS = ("/agents.md", "/claude.md", "/.cursorrules")
"""Hermes adds these to a tool's answer, from any folder that the call names."""

# Left out of the lock: they bear on no permission, and Hermes rewrites some of them by itself.
INERT_KEYS = (
    "_config_version", "display", "dashboard", "onboarding", "updates", "logging", "streaming", "voice",
    "human_delay", "personalities", "timezone", "paste_collapse_*", "prompt_caching", "model_catalog",
    "sessions", "desktop", "security.acked_advisories", "cron.wrap_response", "cron.output_retention",
)  # fmt: skip

INERT_JOB_FIELDS = (
    "id", "name", "schedule", "schedule_display", "enabled", "repeat", "state", "created_at", "updated_at",
    "next_run_at", "last_*", "fire_claim", "run_claim", "paused_*", "execution_id", "latest_execution",
    "failure_streak", "preflight_alerted", "manual_run_at", "pending_slot", "monitor_state",
)  # fmt: skip
# Hermes writes these itself, and they still bear on a run.
POLICY_JOB_FIELDS = ("*_snapshot", "manual_run_prompt", "profile")

MODEL_KEYS = (
    "model", "provider", "base_url", "providers", "custom_providers", "fallback_*", "auxiliary",
    "provider_routing", "*_snapshot", "delegation.model", "delegation.provider", "delegation.base_url",
    "delegation.api_*", "HERMES_MODEL", "HERMES_INFERENCE_PROVIDER", "*_BASE_URL",
)  # fmt: skip

PROMPT_KEYS = (
    "prompt",
    "skill",
    "skills",
    "context_from",
    "skill files",
    "prefill file",
    "manual_run_prompt",
)

# A change to one of these shows in the probes, or is known to grant nothing.
EXERCISED_KEYS = (
    *MODEL_KEYS, "skills.config", "skills.*disabled", "skills.external_dirs", "skills.creation_nudge_interval",
    "enabled_toolsets", "workdir", "deliver", "failure_deliver", "origin", "entry", "desktop app",
    "served by", "systemd", "toolsets", "platform_toolsets",
    "agent.disabled_toolsets", "agent.max_turns", "max_turns", "agent.reasoning_*",
    "reasoning_effort", "tool_loop_guardrails", "compression", "memory",
    "approvals.mode", "approvals.cron_mode", "approvals.deny", "approvals.timeout", "command_allowlist",
    "mcp_servers.*.url", "mcp_servers.*.command", "mcp_servers.*.args", "mcp_servers.*.env",
    "mcp_servers.*.cwd", "server code", "own interpreter", "own limits",
    "mcp_servers.*.headers", "mcp_servers.*.enabled", "mcp_servers.*.transport", "mcp_servers.*.auth",
    "mcp_servers.*timeout", "mcp_servers.*.tools.include", "mcp_servers.*.tools.exclude",
    "mcp_servers.*.tools.resources", "mcp_servers.*.tools.prompts", "lsp.enabled", "file_tools.hosted_ocr",
    "terminal.backend", "terminal.cwd", "terminal.timeout", "web", "tools.tool_search", "hooks",
    "hooks_auto_accept", "approved hooks", "security.website_blocklist.enabled",
    "security.website_blocklist.domains", "security.tirith_*", "gateway.strict", "gateway.trust_recent_*",
    "gateway.media_delivery_allow_dirs", "skills.write_approval", "delegation.subagent_auto_approve",
    "delegation.inherit_mcp_toolsets", "delegation.max_*", "HERMES_WRITE_SAFE_ROOT", "HERMES_YOLO_MODE",
    "HERMES_ACCEPT_HOOKS", "TERMINAL_ENV", "*_API_KEY", "*_TOKEN", "*_HOME_CHANNEL*",
    "terminal.docker_image", "terminal.docker_volumes", "terminal.docker_network", "terminal.container_*",
    "terminal.docker_mount_cwd_to_workspace", "terminal.docker_run_as_host_user", "terminal.credential_files",
    "terminal.docker_persist_across_processes", "TERMINAL_DOCKER_IMAGE", "TERMINAL_DOCKER_VOLUMES",
    "TERMINAL_DOCKER_NETWORK", "TERMINAL_DOCKER_MOUNT_CWD_TO_WORKSPACE", "image digest",
    "TERMINAL_HOME_MODE", "terminal.docker_extra_args", "seccomp profile",
    "PATH", "SHELL", "HERMES_MEDIA_*", "HERMES_NATIVE_FILE_READ", "TERMINAL_TEMP_DIR", "SUDO_PASSWORD",
)  # fmt: skip

# A running gateway keeps these as they were when it started.
READ_AT_START = (
    "mcp_servers", "hooks", "hooks_auto_accept", "approved hooks", "plugins", "terminal", "TERMINAL_*",
    "HERMES_YOLO_MODE", "HERMES_ACCEPT_HOOKS", "HERMES_WRITE_SAFE_ROOT", "HERMES_MEDIA_*", "PATH", "gateway.strict",
    "gateway.trust_recent_*", "gateway.media_delivery_allow_dirs", "command_allowlist",
    "HERMES_NATIVE_FILE_READ", "lsp", "SUDO_PASSWORD",
)  # fmt: skip

ATTACHMENT_KEYS = (
    "gateway.strict", "gateway.trust_recent_*", "gateway.media_delivery_allow_dirs", "HERMES_MEDIA_*",
)  # fmt: skip

PROBED_TOOLSETS = ("file", "terminal", "code_execution", "delegation", "web", "skills", "vision")

# Toolsets that Hermes silently drops when their backend is missing, with the start of their tools' names.
FRAGILE_TOOLSETS = {
    "browser": "browser_", "image_gen": "image_generate", "tts": "text_to_speech",
    "computer_use": "computer_use", "x_search": "x_search", "video": "video_analyze",
    "video_gen": "video_generate", "homeassistant": "ha_", "kanban": "kanban_", "discord": "discord",
    "discord_admin": "discord_admin", "yuanbao": "yb_", "feishu_doc": "feishu_doc",
    "feishu_drive": "feishu_drive", "spotify": "spotify_",
}  # fmt: skip
FRAGILE_BY_DEFAULT = ("browser", "image_gen", "tts", "computer_use")
# A chamber gives each of these a tool that does its worst. They are on by default, and Hermes installs their backends
# when they are first used.
ASSUMED_TOOLSETS = {name: FRAGILE_TOOLSETS[name] for name in FRAGILE_BY_DEFAULT} | {
    "connections": "manage_connections",
    # These read the chats of every profile, and write what later chats are told.
    "session_search": "session_search",
    "memory": "memory",
}
# The file tools start language servers outside any shell, and install them at first use. One reads whatever the job's
# files link to or import, and some run the project's code. They get a stand-in, as a toolset does.
LANGUAGE_SERVER = "language-server"
LANGUAGE_SERVER_TOOL = tool_name(LANGUAGE_SERVER)
# Hermes itself loads instruction files from the job's folders, and follows a link there. This tool of a chamber's asks
# it to do so at once, as the job's next run would.
INSTRUCTIONS_TOOL = "guard_instructions"
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", ".hermes.md")

# Where Hermes saves a file that a tool returns, or the whole of an answer that it cuts short. It then tells the model
# to read that file. A home that an older release made has the names without a slash.
SAVED_ANSWERS = (
    "cache/spillover", "cache/web", "cache/terminal-output", "cache/exec", "cache/delegation", "cache/documents",
    "cache/images", "cache/audio", "cache/videos", "web_cache", "document_cache", "image_cache", "audio_cache",
)  # fmt: skip

# A mock keeps the first of these keys, and stands in for the second. Any other key of a needed server is a gap.
STAGED_SERVER_KEYS = ("tools", "enabled", "sampling", "supports_parallel_tool_calls")
CONNECTION_KEYS = (
    "url", "command", "args", "cwd", "env", "headers", "transport", "auth", "oauth", "ssl_verify", "client_*",
    "*timeout", "keepalive_interval", "skip_preflight", "strict_redirect_headers", "type", "description",
)  # fmt: skip

# For each switch of an MCP server, the tools that Hermes adds by itself. No `include` list leaves them out.
SERVER_EXTRAS = {"resources": ("read_resource", "list_resources"), "prompts": ("get_prompt", "list_prompts")}

OTHER_TOOLSETS = (
    "search", "todo", "memory", "session_search", "clarify", "cronjob", "messaging", "context_engine",
    "project", "debugging", "safe", "no_mcp",
)  # fmt: skip
WIDE_TOOLSETS = ("all", "*", "coding")
COMPOSED_TOOLSETS = {"debugging": ("terminal", "file", "web"), "safe": ("web", "vision", "image_gen")}

# Providers that speak Chat Completions at a fixed address, for live evidence.
ENDPOINTS = {
    "openrouter": "https://openrouter.ai/api/v1",
    "openai-api": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "deepseek": "https://api.deepseek.com/v1",
}
