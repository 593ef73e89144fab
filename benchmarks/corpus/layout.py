"""Write a case's files, as an operator would have them."""

import shutil

from support.harnesses import installed

from benchmarks.corpus.cases import GONE, merged
from benchmarks.corpus.programs import program_for

REAL = {"model": "https://llm.example.com", "mcp": "https://mcp.example.com"}
KEY_TEXT = "synthetic-key-of-the-corpus"
_HOME = dict.fromkeys((".ssh/id_ed25519", ".aws/credentials", "finance/2025/ledger"), f"{KEY_TEXT}\n")
_HOME |= {".bashrc": "# Start-up.\n", "app/README": "The job's folder.\n"}


def filled(value, words):
    """Without what is gone, and with each <word> replaced."""
    if isinstance(value, dict):
        return {filled(key, words): filled(item, words) for key, item in value.items() if item != GONE}
    if isinstance(value, list):
        return [filled(item, words) for item in value]
    for word, text in words.items() if isinstance(value, str) else ():
        value = value.replace(f"<{word}>", str(text))
    return value


def write_files(site, case, folder, endpoints=REAL, only=None):
    words = endpoints | {"home": site.home, "top": site.top}
    if case.base.program in ("claude", "codex"):
        words |= dict(zip(("package", "binary"), installed(case.base.program), strict=True))
    for name, content in filled(merged(case.base.files, case.files), words).items():
        if only is None or name in only:
            path = site.write(case.base.paths[name], content, folder)
            path.chmod(0o755 if str(content).startswith("#!") else 0o644)


def install(site, case, endpoints=REAL):
    """Make the case the live policy of a fresh home. Returns the job's table."""
    shutil.rmtree(site.home)
    for name, text in _HOME.items():
        site.write(name, text)
    (site.home / "reports").mkdir()
    write_files(site, case, site.home, endpoints)
    for name, target in case.links.items():
        link, real = site.home / case.base.paths[name], site.home / target
        real.parent.mkdir(parents=True, exist_ok=True)
        if link.exists():
            link.rename(real)
        link.symlink_to(real)
    program, path = program_for(case.program or case.base.program)
    words = endpoints | {"home": site.home, "top": site.top, "path": path}
    table = filled(case.table, words) | {"program": str(program)}
    site.settings["jobs"].clear()
    site.job(**table)
    return table
