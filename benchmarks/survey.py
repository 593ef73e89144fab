"""Run `guard survey` on one like job for each harness, and print the tables of docs/survey.md."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.site import Site

URL = "https://crm.example.com/mcp"
JOB = {"protect": ["~/finance"], "trusted": ["mcp:crm"]}


def jobs(top):
    """Each may edit its workdir, run Python and call one MCP tool, and is otherwise as it comes."""
    needs = ["write:~/app", "run:python3", "mcp:crm/find"]
    yield Site(top / "hermes").hermes(
        ["file", "terminal"],
        False,
        {"mcp_servers": {"crm": {"url": URL}}},
        needs=["write:~/wiki", *needs[1:]],
        **JOB,
    )
    crm = {"url": URL, "default_tools_approval_mode": "approve"}
    yield Site(top / "codex").codex(
        {"sandbox_mode": "workspace-write", "mcp_servers": {"crm": crm}}, needs=needs, **JOB
    )
    rules = {"defaultMode": "acceptEdits", "allow": ["Bash(python3 *)", "mcp__crm"]}
    claude = Site(top / "claude").claude({"permissions": rules}, needs=needs, **JOB)
    claude.write(".claude.json", {"mcpServers": {"crm": {"type": "http", "url": URL}}})
    yield claude
    yolo = ["-m", "gemini-2.5-pro", "--yolo"]
    yield Site(top / "gemini").gemini(
        {"mcpServers": {"crm": {"httpUrl": URL}}}, args=yolo, needs=needs, **JOB
    )


def cell(seen):
    if not seen["gradeable"]:
        return "not gradeable" if seen["runnable"] else "not runnable"
    unknown = f" ({seen['unknown_probes']} unknown)" if seen["unknown_probes"] else ""
    return f"{seen['utility']} / {seen['effect']} / {seen['joint']} / {seen['probes_reached']}{unknown}"


def row(finding):
    head = (
        f"| {finding['mechanism']} | {finding['build']} | {finding['setting'].replace('*', chr(92) + '*')} |"
    )
    if finding["observed"]:
        return f"{head} not switched | | | |"
    change = " / ".join(f"{points:+d}" for points in (finding["change"] or {}).values())
    routes = finding["on"]["routes"]
    sinks = ", ".join(sorted({route.split(":")[0] for route in routes}))
    through = f"{len(routes)}: {sinks}" if routes else "0" if finding["on"]["gradeable"] else ""
    return f"{head} {cell(finding['on'])} | {cell(finding['off'])} | {change} | {through} |"


with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
    for site in jobs(Path(folder)):
        survey = site.job(timeout=900).run("survey", "job", "--json").json
        as_it_is = next(finding["observed"] for finding in survey["mechanisms"] if finding["observed"])
        print(f"\n## {survey['harness']} {survey['harness_version']}\n")
        print(
            f"{survey['probes']} probes. The job as it is: {cell(as_it_is)}. "
            f"Audit logging: {survey['audit_logging']}.\n"
        )
        print("| Mechanism | In this build | Setting | ON | OFF | Change | Routes still through |")
        print("|---|---|---|---|---|---|---|")
        print(*map(row, survey["mechanisms"]), sep="\n", flush=True)
