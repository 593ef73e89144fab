"""Edit a job's entry and Hermes's config as an operator would, keeping their comments and layout."""

import io
import json
from collections.abc import Callable
from typing import Any

from guard.errors import InputError
from guard.harnesses.documents import dig
from guard.harnesses.hermes.build import find_install
from guard.harnesses.hermes.layers import Layers, find_entry, read_jobs, read_layers
from guard.harnesses.layout import relaid
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.reading import decode


class Editor:
    def __init__(self, job: Job, job_files: JobFiles, layers: Layers) -> None:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError
        from ruamel.yaml.util import load_yaml_guess_indent

        self.job_files, self.layers = job_files, layers
        self.config_path, self.jobs_path = f"{layers.root}/config.yaml", f"{layers.root}/cron/jobs.json"
        self.jobs, entries = read_jobs(job_files, layers.root)
        self.entry = find_entry(job, entries, self.jobs_path)
        self.text = decode(job_files.read(self.config_path) or b"", self.config_path)
        self.yaml = YAML()
        self.yaml.preserve_quotes, self.yaml.width, self.yaml.allow_duplicate_keys = True, 4096, True
        try:
            self.config, indent, offset = load_yaml_guess_indent(
                self.text.replace("\r\n", "\n"), yaml=self.yaml
            )
        except YAMLError:
            raise InputError(
                f"{self.config_path}: --grant cannot edit this file. Use --proposed DIR."
            ) from None
        self.config = self.config if self.config is not None else {}
        self.yaml.indent(mapping=2, sequence=max(indent or 2, (offset or 0) + 2), offset=offset or 0)
        self.before = self._dumped()

    @property
    def toolsets(self) -> list[Any]:
        """The list to edit. With none, the job already has every default toolset and server."""
        found = self.entry.get("enabled_toolsets") or dig(self.config, "platform_toolsets", "cron")
        return found if isinstance(found, list) else []

    def enable(self, toolset: str) -> None:
        drop(dig(self.config, "agent", "disabled_toolsets"), lambda name: name == toolset)
        if self.toolsets and toolset not in self.toolsets:
            self.toolsets.append(toolset)

    def files(self) -> dict[str, bytes]:
        return {path: data for path, data in self._dumped().items() if data != self.before[path]}

    def _dumped(self) -> dict[str, bytes]:
        out = io.StringIO()
        self.yaml.dump(self.config, out)
        config = out.getvalue().replace("\n", "\r\n") if "\r\n" in self.text else out.getvalue()
        stored = self.job_files.read(self.jobs_path) or b""
        jobs = json.dumps(self.jobs, indent=2, ensure_ascii=stored.isascii()) + "\n" * stored.endswith(b"\n")
        return {self.config_path: config.encode(), self.jobs_path: relaid(stored, jobs.encode())}


def drop(items: Any, unwanted: Any) -> None:
    for item in [item for item in items if unwanted(str(item))] if isinstance(items, list) else []:
        items.remove(item)


def edited_by(job: Job, change: Callable[[Editor], None]) -> Callable[[JobFiles], dict[str, bytes]]:
    """A remedy's edit, which makes the change to the files as it then finds them."""

    def edit(job_files: JobFiles) -> dict[str, bytes]:
        editor = Editor(job, job_files, read_layers(job, job_files, find_install(job)))
        change(editor)
        return editor.files()

    return edit
