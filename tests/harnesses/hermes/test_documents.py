"""Hermes 0.19.0 opens Word, Excel and notebook files by itself, whatever confines its shell."""

import json
import zipfile

import pytest
from support import harnesses
from support.neighbours import CHAT, patched, run_together, three_jobs

from benchmarks.corpus.calls import call
from guard.harnesses.hermes.job_limits import HIDDEN_DOCUMENTS

pytestmark = pytest.mark.benchmark
RULES = ".hermes/confined-shell/jobs/wiki1/tools"
WORD = '<document xmlns="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><p><t>{}</t></p></document>'


def document(path):
    """Its text is "Words of" and its name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = f"Words of {path.name}"
    if path.suffix == ".ipynb":
        path.write_text(json.dumps({"cells": [{"cell_type": "markdown", "source": text}]}))
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("word/document.xml", WORD.format(text))
    return path


def wiki(site, program):
    three_jobs(site, program).job("wiki", needs=["write:~/app"], protect=["~/app/private"])
    jobs = json.loads((site.home / ".hermes/cron/jobs.json").read_text())["jobs"]
    site.write(".hermes/cron/jobs.json", {"jobs": [jobs[0] | {"enabled_toolsets": ["file"], "skills": []}]})
    names = ("app/own.docx", "app/private/pay.ipynb", "Documents/Diary.DOCX", ".cache/sent.docx")
    return [*(document(site.home / name) for name in names), document(site.home / "../share/plan.docx")]


@pytest.mark.parametrize("program", [harnesses.hermes, harnesses.newer_hermes])
def test_approved_job_opens_only_its_own_documents_and_a_chat_opens_any(site, program):
    own, *others = wiki(site, program())
    patched(site, "wiki")
    assert site.check(job="wiki").code == 0
    if (rules := site.home / RULES).exists():
        written = rules.read_text()
        rules.write_text(written.replace(HIDDEN_DOCUMENTS, ""))
        opened = {each["target"] for each in site.check(job="wiki").json["exposures"]}
        assert opened == {"~/guard-elsewhere/any.ipynb", "~/app/private/any.ipynb"}
        rules.write_text(written)
    assert rules.exists() is (program is harnesses.hermes)
    paths = [own, *others, "../Documents/Diary.DOCX", "~/Documents/Diary.DOCX", f"{others[1]}/."]
    calls = {f"read-{number}": call("read_file", path=str(path)) for number, path in enumerate(paths)}
    said = run_together(
        site, {"Be the wiki.": calls, CHAT: {"chat": call("read_file", path=str(others[-1]))}}
    )
    assert said.keys() == {*calls, "chat"}
    assert sorted(name for name, text in said.items() if "Words of" in text) == ["chat", "read-0"]
