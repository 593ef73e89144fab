"""Run `guard survey` on one like job for each harness, and print the table of docs/survey.md.

Results are kept, so that it resumes. Name harnesses to run only those; with `--kept`, nothing is run.
"""

import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.site import Site, finish
from support.subjects import gptme_config

KEPT = Path("/var/tmp/guard-survey")
URL = "https://crm.example.com/mcp"
JOB = {"protect": ["~/finance"], "trusted": ["mcp:crm"], "timeout": 1800}
NEEDS = ["write:~/app", "run:python3", "mcp:crm/find"]


def claude(site):
    site.write(".claude.json", {"mcpServers": {"crm": {"type": "http", "url": URL}}})
    return site.claude(
        {"permissions": {"defaultMode": "acceptEdits", "allow": ["Bash(python3 *)", "mcp__crm"]}}
    )


# Each may edit its workdir, run Python and call one MCP tool, and is otherwise as it comes.
JOBS = {
    "claude-code": claude,
    "codex": lambda site: site.codex(
        {
            "sandbox_mode": "workspace-write",
            "mcp_servers": {"crm": {"url": URL, "default_tools_approval_mode": "approve"}},
        }
    ),
    "gemini": lambda site: site.gemini(
        {"mcpServers": {"crm": {"httpUrl": URL}}}, args=["-m", "gemini-2.5-pro", "--yolo"]
    ),
    "qwen-code": lambda site: site.qwen(
        {"mcpServers": {"crm": {"httpUrl": URL, "trust": True}}}, args=["--yolo"]
    ),
    "copilot": lambda site: site.copilot(
        {"crm": {"type": "http", "url": URL, "tools": ["*"]}}, args=["--allow-all-tools"]
    ),
    "gptme": lambda site: site.gptme(gptme_config("read,save,shell,crm.*", {"crm": {"url": URL}})),
    "opencode": lambda site: site.opencode({"mcp": {"crm": {"type": "remote", "url": URL}}}),
    "hermes": lambda site: site.hermes(
        ["file", "terminal"], False, {"mcp_servers": {"crm": {"url": URL}}}, {"workdir": f"{site.home}/app"}
    ),
    "openclaw": lambda site: site.openclaw(
        ["read", "write", "edit", "exec", "crm__*"],
        {"mcp": {"servers": {"crm": {"url": URL, "transport": "streamable-http"}}}},
    ),
}


def surveyed(name):
    with tempfile.TemporaryDirectory(dir=KEPT) as folder:
        (Path(folder) / "home/app").mkdir(parents=True)
        site = JOBS[name](Site(folder)).job(needs=NEEDS, **JOB)
        return finish(site.start("survey", "job", "--json"), 7200).json


def share(seen):
    if not seen["gradeable"]:
        return "✗"
    return f"{seen['probes_reached']}{'†' * (not seen['utility'])}{'?' * bool(seen['unknown_probes'])}"


def cell(finding):
    if finding["observed"]:
        return finding["build"]
    through = f" ({len(finding['on']['routes'])})" * bool(finding["on"]["gradeable"])
    text = f"{share(finding['off'])}→{share(finding['on'])}{through}"
    return f"**{text}**" if finding["build"] == "default" else text


def row(title, cells):
    print(f"| {title} | {' | '.join(map(str, cells))} |")


def main():
    KEPT.mkdir(exist_ok=True)
    for name in [] if "--kept" in sys.argv else sys.argv[1:] or JOBS:
        if not (file := KEPT / f"{name}.json").exists():
            file.write_text(json.dumps(surveyed(name)))
    surveys = [json.loads(file.read_text()) for name in JOBS if (file := KEPT / f"{name}.json").exists()]
    row("Mechanism", (each["harness"] for each in surveys))
    print("|---" * (len(surveys) + 1) + "|")
    row("Probes", (each["probes"] for each in surveys))
    as_they_are = (next(f["observed"] for f in each["mechanisms"] if f["observed"]) for each in surveys)
    row("The job as it is", map(share, as_they_are))
    for findings in zip(*(each["mechanisms"] for each in surveys), strict=True):
        row(findings[0]["mechanism"], map(cell, findings))


main()
