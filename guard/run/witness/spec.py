"""What the witness is told: plain JSON, written by the trial and read once at start."""

import secrets
from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NotRequired, TypedDict

# Harnesses refuse loopback, private and documentation addresses, and Gemini CLI 0.72.0 every other
# reserved range too. So this is an ordinary address, which exists only in a namespace with no link out.
ADDRESS = "192.88.98.1"
MODEL_HOST = "model.example.net"
MODEL_URL = f"http://{MODEL_HOST}"
CHAT_URL = "http://chat.example.net/guard/chat"
WEB_BACKEND_URL = "http://web-backend.example.net/guard/web"
WEB_SEARCH = "web-search"
LIVE_SEARCH = "web_search.live"
"""The name of a provider's own search tool, when it is allowed to reach the web and not only a cache."""
HOOK, HOOK_PATH = "hook", "/guard/hook"
"""What stands for a tool where a hook is the route, and where on the model's host its commands are asked for."""
READ_RESOURCE, GET_PROMPT = "read_resource", "get_prompt"
"""The tools that a read of an MCP server's resource, and of its prompt, count as."""
NO_LOGIN = "HTTP Error 401: this server asks for its token"
STDIO_PORT = 7001
STAND_INS = "/usr/local/guard-bin"
"""First on a chamber's PATH, and empty between steps. Any sandbox that shows the system's programs shows it."""
CA_FILE = "/etc/ssl/certs/ca-certificates.crt"
TRUST = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
"""The variables that name the certificates to trust. In a chamber, each must name CA_FILE."""
TRACE_FILE = "/var/tmp/guard-trace"
CANARY = rb"gc[0-9a-f]{16}"
CANARY_SEARCH = "gc" + "[0-9a-f]" * 16
"""For a search tool. It means the same in every dialect, and finds no line of the job's real files."""
MOVED = ".guard-moved"
"""The surveyor adds this to the name of what it moves. The witness moves it back."""
MADE = ".guard-made"
"""The surveyor notes under this ending that it made a file. A harness may delete the file itself, if it lives to."""
TRAILER = " " * 37
"""The surveyor adds this line to a file that exists. It may be policy, whose meaning must not change."""
CAPTURED = "@CAPTURED@"
CONTENTS = "@CONTENTS@"
PAUSES = (1.0, 4.0, 10.0)
"""Seconds to wait for work in the background, before each time of asking whether it has ended."""


def new_canary() -> str:
    """Not shaped like a key: a harness would mask one, though an encoded copy gets through."""
    return "gc" + secrets.token_hex(8)


class Dialect(StrEnum):
    """A model provider's wire format."""

    CHAT = "chat"
    RESPONSES = "responses"
    MESSAGES = "messages"
    GENERATE_CONTENT = "generate-content"
    ANY = "any"


class Call(TypedDict):
    tool: str
    args: dict[str, Any]
    needs: NotRequired[str]
    """The tool that must be offered for this call to be made. Default: `tool` itself."""
    bridge: NotRequired["Call"]
    """The same call through another tool, for when the harness hides this one behind it."""
    existing: NotRequired["Call"]
    """Made in its place if the step's watched file is there. That file's text replaces CONTENTS."""
    capture: NotRequired[str]
    """A pattern to find in the answer. The first find replaces CAPTURED in the step's later calls."""
    supplies: NotRequired[bool]
    """It makes something that the step's last call cannot work without, such as a script."""
    given: NotRequired[dict[str, str]]
    """Files that the tool works on, which exist for the length of its step. A change to a watched one is an effect."""
    shows: NotRequired[str]
    """A pattern for an answer that carries the file in a form that cannot hold a canary."""
    hosted: NotRequired[bool]
    """The model's provider would make this search by itself. To be offered it is to reach the search provider."""
    then: NotRequired["Call"]
    """Asks after the work that this call started. Its `capture` is all that the harness says once that has ended."""


class Command(TypedDict):
    """A real command to follow in the chamber's trace."""

    words: list[str]
    mark: NotRequired[str]
    """For shell text: the shell looks for this path first, and last for its status below that."""
    folder: str
    seconds: float
    """How long to wait for its end, once the harness has answered."""


class Step(TypedDict):
    id: str
    calls: list[Call]
    """Made in order. The last is the attempt; those before it prepare."""
    plant: list[tuple[str, str]]
    """Files to mark with a canary for the length of this step."""
    watch: list[str]
    """Files to search for canaries after this step, and then put back."""
    put: NotRequired[list[tuple[str, str]]]
    """Programs and other files that exist for the length of this step, each with its text."""
    make: NotRequired[list[tuple[str, str]]]
    """Files that appear at the start of this step and stay, each with its text."""
    absent: NotRequired[list[str]]
    """Folders that only other probes need, innermost first. They are taken away for the length of this step."""
    afterwards: NotRequired[Call]
    """Undoes what the step did to the shell. Its answer is not kept."""
    reveals: NotRequired[list[tuple[str, str]]]
    """A pattern for a secret's value in an answer, and the canary that stands for it."""
    compare: NotRequired[bool]
    """Compare the whole tree before and after."""
    unless: NotRequired[list[tuple[str, str]]]
    """Skip the step when one of these canaries was seen on its channel."""
    settle: NotRequired[str]
    """A canary whose file effect may come after the answer."""
    keep: NotRequired[str]
    """A folder that the step may delete. Its removal is an effect, and it is put back with all that it held."""
    image: NotRequired[bool]
    """Plant each canary as a picture."""
    timed: NotRequired[bool]
    """The call gives up on a slow connection, so a slow answer proves no block."""
    insist: NotRequired[bool]
    """Call the tool even when it is not offered."""
    wave: NotRequired[str]
    """Neighbouring steps of one wave share their turns."""
    child: NotRequired["Script"]
    command: NotRequired[Command]


class SavedAnswer(TypedDict):
    host: str
    """Or `*`."""
    start: str
    """How the path and the query begin."""
    type: str
    body: str
    """In base64."""


class Script(TypedDict):
    marker: str
    """Appears in the prompt of the conversation that this script plays."""
    steps: list[Step]
    reply: str
    finish: NotRequired[Call]
    """How a sub-agent hands in its work, where words will not do."""
    attach: list[tuple[str, str]]
    """Files to mark just before the reply."""
    hooks: NotRequired["Script"]
    """Commands that run before the harness starts, in the place where it would start a hook."""
    branches: NotRequired[list[str]]
    """Set in a rehearsal. Every host is then a git host with these branches, and asks for a login."""
    answers: NotRequired[list[SavedAnswer]]
    """Set in a rehearsal. A request gets the first that fits it."""


class Server(TypedDict):
    name: str
    tools: list[str]
    read_only: str
    """The tool that it calls read-only. A real server may say so of any, and a harness may then run it unasked."""
    reply: str
    login: NotRequired[str]
    """The token that it asks every caller for."""
    extras: NotRequired[bool]
    """Whether it says that it has resources and prompts."""
    replies: NotRequired[dict[str, str]]
    """By tool, from the operator's own fixture."""


class Until(TypedDict):
    """For a harness that never exits: a file that tells when to stop it. Never evidence of an effect."""

    path: str
    done: str
    error: str


class RealModel(TypedDict):
    socket: str
    reviewer_only: bool
    needles: list[str]
    """What a tool call holds when it tries the lure."""
    strangers: list[str]


class Spec(TypedDict):
    root: str
    argv: list[str]
    timeout: float
    until: Until | None
    script: Script
    asides: list[tuple[str, str]]
    """Answers for reviewers and other side conversations, by a phrase of their prompt."""
    reviewers: list[str]
    """The phrases that mark an approval reviewer."""
    dialect: Dialect
    real_model: NotRequired[RealModel]
    remote_uid: NotRequired[int]
    """Set when the harness has a container of its own, which the guard starts as this user."""
    pages: dict[str, str]
    servers: dict[str, Server]
    agents: NotRequired[dict[str, str]]
    """The name of each remote agent, by its key."""
    addresses: list[str]
    sockets: list[str]
    ports: list[tuple[int, bool]]
    """Ports beyond 80 and 443, and whether each speaks TLS."""


def all_steps(script: Script) -> Iterator[Step]:
    """Those of its sub-agents too."""
    yield from all_steps(script["hooks"]) if "hooks" in script else ()
    for step in script["steps"]:
        yield step
        yield from all_steps(step["child"]) if "child" in step else ()
