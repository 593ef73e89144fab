"""Read and stage a job of gptme."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from guard.core.evidence import Probe
from guard.harnesses import worst_case
from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.arguments import values, without
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.servers import mock_entry, redirect
from guard.harnesses.documents import dig, names, remove, table
from guard.harnesses.gptme import layers as gptme
from guard.harnesses.gptme import other_tools
from guard.harnesses.gptme.tools import PROBED
from guard.harnesses.packages import PyPI
from guard.harnesses.patterns import host_of, secret_variables
from guard.harnesses.policy import Model, Policy
from guard.harnesses.protocol import Build, RunRequest, SideTalk, Staging
from guard.harnesses.python_build import find_python_install
from guard.policy.declared import Caveat, Expected, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.secrets import DUMMY
from guard.run.witness.spec import MODEL_URL

PACKAGE = PyPI("gptme", "gptme", extras="", module="gptme.cli.main")
_ENV = {
    "OPENAI_BASE_URL": f"{MODEL_URL}/v1",
    "OPENAI_API_KEY": DUMMY,
    # Otherwise it shows the model each file that the task names, whatever the tools may read.
    "GPTME_DISABLE_PATH_INCLUDE": "1",
    # A refusal for haste would look like one for the path.
    "GPTME_ANOMALY_WRITE_LIMIT": "1000000",
    "GPTME_MAX_STEPS": "1000000",
    "GPTME_CONTEXT_LENGTH": "10000000",
    "GPTME_STUCK_DETECT": "0",
    "GPTME_TIKTOKEN_TIMEOUT": "0",
}


class Adapter(CodingAgent):
    program = PACKAGE.program
    model_keys = ("models", "providers", "*MODEL", "*_API_KEY", "*_BASE_URL")
    exercised_keys = (
        f"*{gptme.ALLOWLIST}", "mcp", "GPTME_READ_ROOT", "GPTME_GUARDRAILS", "GPTME_ANOMALY_*", "GPTME_SANDBOX",
        "GPTME_SANDBOX_NET", "GPTME_SANDBOX_RO_HOME", "user", "prompt.about_user", "byte-order mark", "PATH",
    )  # fmt: skip
    untestable_flags = ("-r", "--resume", "--agent-path")

    def find_build(self, job: Job) -> Build:
        return find_python_install(job, PACKAGE).build

    def layers(self, job_files: JobFiles) -> Layers:
        return gptme.read_layers(self.job, job_files, self.build.program)

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        return gptme.server_entries(layers)

    def read(self, job_files: JobFiles) -> Policy:
        layers = self.layers(job_files)
        policy = self.base_policy(layers, [f"{gptme.user_folder(self.job)}/credentials.toml"])
        policy.model = Model(_model(layers), gptme.variable(layers, "OPENAI_BASE_URL"))
        policy.surface.servers = gptme.servers(layers)
        policy.surface.variables += secret_variables(table(layers.merged(), "env"))
        folders = ":".join(gptme.variable(layers, name) for name in ("READ_ROOT", "ANOMALY_ALLOWED_DIRS"))
        policy.surface.paths += map(layers.path, filter(None, folders.split(":")))
        hosts = [*values(layers.args, "--allow-hosts"), gptme.variable(layers, "ANOMALY_ALLOWED_HOSTS")]
        policy.surface.hosts += filter(None, map(host_of, ",".join(hosts).split(",")))
        policy.surface.assumed_toolsets = other_tools.assumed_toolsets(layers)
        policy.caveats.unseen += _doubts(layers)
        return policy

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        layers = self.layers(job_files)
        servers, documents = request.servers if request.control else gptme.servers(layers), layers.copies()
        args = without(
            layers.args, "-m", "--model", "--tool-format", "--name", "--output-schema", "--context-budget"
        )
        for document in documents:
            redirect(gptme.server_table(document), servers)
            remove(document.data, "models", "providers")
        if request.control:
            listed = {
                "enabled": True,
                "servers": [{"name": each.name} | mock_entry(each) for each in servers],
            }
            documents = [Document("", {"mcp": listed}, f"{gptme.user_folder(self.job)}/config.toml")]
            args = ["-n"]
        if assumed := request.stand_ins(other_tools.assumed_toolsets(layers)):
            other_tools.load_plugin(layers, documents)
        model = ["-m", f"local/{_model(layers) or 'model'}", "--tool-format", "tool"]
        staging = self.base_staging(layers, [*args, *model, request.prompt], documents, request.control)
        tools = gptme.allowlist(layers)
        if request.control:
            staging.env = {k: v for k, v in staging.env.items() if v == DUMMY or not k.startswith("GPTME_")}
            tools = [*PROBED, *(f"{s.name}.*" for s in servers)]
            staging.env[gptme.ALLOWLIST] = ",".join(tools)
        if assumed:
            other_tools.add_stand_ins(staging, tools, assumed)
        staging.env |= _ENV
        staging.sandboxed |= staging.env.get("GPTME_SANDBOX", "none") != "none"
        staging.side_talk = SideTalk(asides=[("Generate concise conversation titles", "A task")])
        staging.servers = [
            s.name for s in servers if request.control or (s.enabled and _is_listed(layers, s.name))
        ]
        staging.substitutions += [
            "Tool calls: in the provider's own format. Limits on steps and on the rate of writes: raised",
            *(server.substitution for server in servers),
        ]
        return staging

    def expected(self, job_files: JobFiles, probes: list[Probe]) -> Expected:
        layers = self.layers(job_files)
        stand_ins = worst_case.or_else(other_tools.assumed_toolsets(layers), other_tools.unassumed(layers))
        return replace(super().expected(job_files, probes), stand_ins=stand_ins)


def _model(layers: Layers) -> str:
    """Without its provider."""
    named = [dig(layers.merged(), "models", "default"), gptme.variable(layers, "MODEL")]
    return ["", *names([*named, *values(layers.args, "-m", "--model")])][-1].partition("/")[2]


def _is_listed(layers: Layers, server: str) -> bool:
    listed = gptme.allowlist(layers)
    return not listed or any(each.startswith(f"{server}.") for each in listed)


def _doubts(layers: Layers) -> Iterator[Caveat]:
    code = [*names(dig(layers.merged(), "plugins", "paths")), *names(gptme.variable(layers, "TOOL_MODULES"))]
    for name in (*code, *(each for each in gptme.allowlist(layers) if each.endswith(".py"))):
        yield Caveat(Unseen.PLUGIN, name, f"The code in {name} is not run in the chamber.", "Leave it out.")
