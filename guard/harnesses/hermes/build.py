"""Where Hermes comes from, where it is installed, and what the installed release says of itself."""

import glob
import hashlib
import os
import re
from dataclasses import dataclass

from guard.harnesses.packages import PyPI
from guard.harnesses.python_build import Install, find_python_install
from guard.policy.file import Job
from guard.policy.reading import read_bytes

PACKAGE = PyPI("hermes-agent", "hermes", extras="[mcp]", module="hermes_cli.main")
_PROVIDER_CODE = ("hermes_cli/auth*.py", "hermes_cli/*provider*.py", "plugins/model-providers/*/__init__.py")
_FIRST_IMAGE = "nikolaik/python-nodejs:python3.11-nodejs20"


@dataclass(frozen=True)
class Release:
    """Read from the installed code, since a checkout's version number says little."""

    source: str
    managed: bool = False
    """Hermes's own package manager may have installed it."""

    @property
    def authored_fields(self) -> frozenset[str]:
        """The fields of a job that a person can set. Empty for a release that does not list them."""
        listed = re.search(
            r"(?s)JOB_DEFINITION_FIELDS = frozenset\((.*?)\)", self._text("cron/job_definition.py")
        )
        created = listed and re.search(r"(?ms)^def create_job\((.*?)^\)", self._text("cron/jobs.py"))
        if not (listed and created):
            return frozenset()
        return frozenset([*re.findall(r'"(\w+)"', listed[1]), *re.findall(r"(?m)^ +(\w+):", created[1])])

    @property
    def serves_every_profile(self) -> bool:
        """One gateway runs the jobs of all profiles, unless a profile has a gateway of its own."""
        return self._has("hermes_cli/gateway_multiplex_mode.py")

    @property
    def starts_servers_in_the_job(self) -> bool:
        """Such a release also takes a server's `cwd`."""
        return self._has("tools/mcp_tool_transport.py")

    @property
    def boots_scripts(self) -> bool:
        """It starts a Python script through `python -c`, which first imports from the folder that it starts in."""
        return self.managed and "_POSIX_SCRIPT_BOOTSTRAP" in self._text("cron/scheduler_script.py")

    @property
    def pins_skills(self) -> bool:
        return "auto_load" in self._text("agent/system_prompt.py")

    @property
    def jobs_get_memories(self) -> bool:
        return "skip_memory=True" not in self._text("cron/scheduler.py")

    @property
    def always_loads_folder_instructions(self) -> bool:
        """Later releases do so only for a job with a workdir."""
        return "enabled" not in self._text("agent/subdirectory_hints.py")

    @property
    def has_preflight(self) -> bool:
        """It refuses a job whose delivery or skills are not set up."""
        return self._has("cron/scheduler_preflight.py")

    @property
    def has_hosted_ocr(self) -> bool:
        return "hosted_ocr" in self._text("tools/read_extract.py")

    @property
    def opens_documents_itself(self) -> bool:
        """Later releases get the bytes of a Word, Excel or notebook file from the shell."""
        return "extract_document_text(" in self._text("tools/file_tools.py")

    @property
    def keyless_web(self) -> bool:
        return self._has("plugins/web/keyless_mcp.py")

    @property
    def has_connections(self) -> bool:
        return self._has("tools/connectors/tool.py")

    @property
    def shell_image(self) -> str:
        named = re.search(r'(?m)^DEFAULT_SANDBOX_IMAGE = "(.+)"', self._text("hermes_cli/config_defaults.py"))
        return named[1] if named else _FIRST_IMAGE

    def may_know_provider(self, name: str) -> bool:
        """Whether its code for providers has that name anywhere. Without the code, any name may be known."""
        return not self._files(_PROVIDER_CODE) or self._names(name, _PROVIDER_CODE)

    def keeps_to_itself(self, variable: str) -> bool:
        """Whether the secret is one of those that Hermes knows, and so takes out of a script's variables."""
        return self._names(
            variable, (*_PROVIDER_CODE, "hermes_cli/config*.py", "tools/environments/local*.py")
        )

    def _names(self, name: str, patterns: tuple[str, ...]) -> bool:
        return any(f'"{name}"' in self._text(path) for path in self._files(patterns))

    def _files(self, patterns: tuple[str, ...]) -> list[str]:
        return [path for each in patterns for path in glob.glob(each, root_dir=self.source or os.devnull)]

    def _has(self, name: str) -> bool:
        return bool(self.source) and os.path.isfile(f"{self.source}/{name}")

    def _text(self, name: str) -> str:
        return (read_bytes(f"{self.source}/{name}") or b"").decode(errors="replace") if self.source else ""


def release_of(job: Job, install: Install, process: dict[str, str]) -> Release:
    top = glob.escape(f"{job.home}/.hermes")
    records = glob.glob(f"{top}/installs/*/facts.json") or glob.glob(f"{top}/tools/facts.json")
    return Release(install.source, bool(records or process.get("HERMES_RUNTIME_DIR")))


def environments_python(install: Install) -> str:
    """The Python that has Hermes's packages. Empty if it has no virtual environment."""
    return next(filter(os.path.isfile, (f"{folder}/python" for folder in install.writable)), "")


def added_to_path(job: Job, install: Install) -> list[str]:
    """The folders that a managed install puts first on the PATH as it starts: its Python's, and its tools'."""
    tools = sorted(glob.glob(f"{glob.escape(job.home)}/.hermes/tools/*/"), reverse=True)
    folders = (each.rstrip("/") for each in tools if "python" not in os.path.basename(each.rstrip("/")))
    own = [f"{each}/bin" if os.path.isdir(f"{each}/bin") else each for each in folders]
    return [*filter(None, [os.path.dirname(environments_python(install))]), *own]


def find_install(job: Job) -> Install:
    found = find_python_install(job, PACKAGE)
    # Hermes's package manager chooses a checkout's packages by a record, which no launcher names.
    key = hashlib.sha256(os.fsencode(os.path.realpath(found.source))).hexdigest()[:16]
    records = glob.glob(f"{glob.escape(job.home)}/.hermes/installs/{key}/facts.json")
    return find_python_install(job, PACKAGE, records) if records else found
