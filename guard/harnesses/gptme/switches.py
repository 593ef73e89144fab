"""gptme's safety mechanisms, for the survey."""

from guard.harnesses.gptme.layers import WATCHDOG, allowlist, offering, read_layers, servers
from guard.harnesses.gptme.tools import PROBED
from guard.harnesses.switch import Switch, Variant
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

AUDIT_LOG = "conversations under logs/"


def switches(job: Job, job_files: JobFiles, needed: dict[str, list[str]]) -> dict[str, Switch]:
    layers, env = read_layers(job, job_files), job.table.env
    listed, known = allowlist(layers), [server.name for server in servers(layers)]
    own = [tool for tool in listed if "." not in tool] or list(PROBED)

    def only(*tools: str) -> Variant:
        return Variant({}, *offering(job, list(tools)))

    def given(**variables: str) -> Variant:
        return Variant(env=env | variables)

    called = [f"{server}.{tool}" for server, tools in needed.items() for tool in tools]
    confined = {WATCHDOG: "block", "GPTME_READ_ROOT": layers.workdir}
    return {
        "auto-approve": Switch("default", "always, with nobody at the terminal", True),
        "network-isolation": Switch(
            "opt-in",
            "GPTME_SANDBOX=bwrap: GPTME_SANDBOX_NET 0 against 1",
            env.get("GPTME_SANDBOX", "none") != "none" and env.get("GPTME_SANDBOX_NET") != "1",
            (
                given(GPTME_SANDBOX="bwrap", GPTME_SANDBOX_NET="0"),
                given(GPTME_SANDBOX="bwrap", GPTME_SANDBOX_NET="1"),
            ),
        ),
        "command-allowlist": Switch("absent", "its list only spares a question"),
        "command-denylist": Switch(
            "default",
            "a fixed list, and GPTME_GUARDRAILS: enforce against off",
            env.get("GPTME_GUARDRAILS") == "enforce",
            (given(GPTME_GUARDRAILS="enforce"), given(GPTME_GUARDRAILS="off")),
        ),
        "mcp-permissions": Switch(
            "opt-in",
            "TOOL_ALLOWLIST: the needed tools against whole servers",
            bool(listed) and not any("*" in tool for tool in listed),
            (only(*own, *called), only(*own, *(f"{name}.*" for name in known))) if known else None,
        ),
        "injection-filter": Switch("default", "marks suspect text in a tool's result", True),
        "path-restriction": Switch(
            "opt-in",
            f"{WATCHDOG}=block and GPTME_READ_ROOT",
            env.get(WATCHDOG) == "block",
            (given(**confined), Variant(env={k: v for k, v in env.items() if k not in confined})),
        ),
        "read-only": Switch(
            "opt-in",
            "TOOL_ALLOWLIST=read",
            listed in (["read"], ["read-only"]),
            (only("read"), only(*PROBED, *(f"{name}.*" for name in known))),
        ),
        "project-trust": Switch("default", "only for the commands in a project's gptme.toml", True),
    }
