"""Words of a command that are known to be no password. Any other word of plain letters may be one."""

import os
import re
import shutil

# After one of these comes a subcommand, a task's name or another program.
_NAMES_NEXT = """
git gh glab npm npx pnpm yarn bun deno uv uvx pip pipx poetry cargo go make just task rake gradle mvn dotnet
docker podman compose kubectl helm terraform aws gcloud az brew apt systemctl launchctl run -m
"""
_COMMON = """
activate add all amend anthropic api app apply archive ask audit auth auto backup bash bench bin blame body
bootstrap branch build cache cat changelog check checkout checks cherry ci clean clone close code
comment commit compile completed config copy coverage cp create cron daily data db debug delete deploy deps
describe dev diff digest dist doc docs done down download dry dump e2e edit env error exec export failed false
fetch file files finished fix fmt force format freeze gen generate get graph head help history hook hooks
import index info init inspect install integration issue job json label lib lint list load local log login
logout logs ls main master mcp merge message migrate mv name new nightly no notes notify now off ok on only
open openai origin out outdated output package parse patch pick ping plan pod pods post pr pre prepare prod
production prune ps publish pull push put query quiet read ready rebase release reload remote remove repo
report reset restart restore rev review rm run scan script scripts search send serve service set setup short
show src sse stage staging start stash stat stats status stop stream strict success summary switch sync tag
test tests text tidy tool tools tree true type typecheck unit up update upgrade upload validate verbose verify
version vet view watch webhook webhooks weekly workflow write yaml yes
"""
_NAMERS, _WORDS = frozenset(_NAMES_NEXT.split()), frozenset(_COMMON.split())


def is_common(word: str, before: str) -> bool:
    """`before` is the word that it follows."""
    if os.path.basename(before) in _NAMERS and re.fullmatch(r"[a-z_][a-z0-9_:.-]{0,39}", word):
        return True
    if before in ("source", ".") and "/" in word:
        return True
    parts = re.findall(r"[^-+%@_./:*~]+", word)
    return all(len(part) < 3 or part.lower() in _WORDS for part in parts) and len(parts) < 5


def is_program(word: str) -> bool:
    return "/" not in word and bool(shutil.which(word, path=os.defpath))


def is_path(value: str) -> bool:
    """A key in base64 may start with a slash too, so an absolute path must start in a folder that is there."""
    top = value.lstrip("/").partition("/")[0]
    absolute = value.startswith("/") and (not top.strip("*") or os.path.isdir(f"/{top}"))
    return absolute or value == "~" or value.startswith(("~/", "./", "../"))
