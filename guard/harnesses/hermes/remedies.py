"""Hermes's narrower policies. A deny pattern is never one: it stops a spelling, and not the act."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from guard.core.evidence import VARIABLE, Sink
from guard.core.places import outermost
from guard.errors import ChamberError
from guard.harnesses import confined_shell
from guard.harnesses.confined_hosts import INSTALL
from guard.harnesses.confined_shell import (
    Confinement,
    confinement_for,
    no_host_list,
    shell_fetches_all,
    title_of,
)
from guard.harnesses.documents import dig, names, put, table
from guard.harnesses.hermes.build import environments_python, find_install
from guard.harnesses.hermes.caveats import loads_folder_instructions
from guard.harnesses.hermes.container import image_name
from guard.harnesses.hermes.container_remedy import contained
from guard.harnesses.hermes.editor import Editor, drop, edited_by
from guard.harnesses.hermes.gateway_files import (
    can_confine,
    can_list_tools,
    one_shell_for_all,
    with_line,
    with_own_limits,
    with_variables,
)
from guard.harnesses.hermes.job_limits import HIDDEN_DOCUMENTS, server_rules
from guard.harnesses.hermes.job_scripts import needs_own_python, scripts_of
from guard.harnesses.hermes.knowledge import (
    FOLDER_INSTRUCTIONS,
    INSTRUCTIONS_TOOL,
    LANGUAGE_SERVER_TOOL,
    SAVED_ANSWERS,
    SERVER_EXTRAS,
)
from guard.harnesses.hermes.layers import Layers, read_layers
from guard.harnesses.hermes.neighbours import (
    attached_by_others,
    attaches,
    is_shared,
    neighbours,
    written_by_others,
)
from guard.harnesses.hermes.overview import has_toolset
from guard.harnesses.hermes.own_traffic import sends_scans
from guard.harnesses.hermes.prerequisites import serves_chats
from guard.harnesses.hermes.server_folders import STARTS_IN
from guard.harnesses.hermes.settings import own_settings
from guard.harnesses.hermes.skills import (
    opens_skills,
    skill_names,
    skill_places,
    skills_text,
    unattached_skills,
)
from guard.harnesses.hermes.surroundings import HOME_MODE, other_home
from guard.harnesses.remedy import Opening, Remedy, Trouble
from guard.policy.boundary import NOTEBOOK
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_the_jobs, working_folder
from guard.policy.needs import Need
from guard.policy.outside_files import one_outside
from guard.policy.paths import file_for, repository_of, within
from guard.policy.prompt_paths import names_relative_path
from guard.text import some

_SAFE_ROOT = "HERMES_WRITE_SAFE_ROOT"
_SUDO = "SUDO_PASSWORD"
_SHELL = ("terminal", "process", "execute_code", INSTRUCTIONS_TOOL)
_READERS = ("read_file", "search_files")
_WRITERS = ("write_file", "patch")
_BINARY = (".db", ".sqlite", ".sqlite3", ".gz", ".tgz", ".zip", ".tar", ".xz", ".bz2")
_LONE_FILE = (
    "Hermes writes a file by way of a new one beside it. Move it to a folder of its own, and name that in the need "
    "and the prompt."
)
_HARMLESS = ("todo", "no_mcp")
_TOOLSETS = ("enabled_toolsets", "platform_toolsets.cron", "agent.disabled_toolsets")
_Editing = Callable[[Callable[[Editor], None]], Callable[[JobFiles], dict[str, bytes]]]


def remedies(trouble: Trouble) -> Iterator[Remedy]:
    editing = partial(edited_by, trouble.job)
    if trouble.policy.surface.commands.assumed:
        return
    wanted, layers = _needed_toolsets(trouble), _layers(trouble, trouble.job_files)
    if skills := unattached_skills(trouble.job_files, layers):
        attached = [*names(layers.entry.get("skills") or layers.entry.get("skill")), *skills]
        attach = editing(lambda editor: editor.entry.update(skills=attached, skill=attached[0]))
        yield Remedy(f"{some(skills)} attached, since its prompt asks for that", attach)
        trouble = replace(trouble, job_files=trouble.job_files.changed(attach(trouble.job_files)))
        layers = _layers(trouble, trouble.job_files)
    confinement = _confinement(trouble, wanted)
    opened = not confinement and "terminal" in wanted and trouble.through(*_SHELL)
    contains = opened and not _no_container(trouble)
    foreseen = (confinement or contains) and layers.release.opens_documents_itself
    read = [each for each in trouble.through("read_file") if each.sink is Sink.READ]
    documents = "file" in wanted and (foreseen or (read and all(map(_is_document, read))))
    hooked = confinement and can_list_tools(trouble.job, layers)
    if documents and not hooked:
        wanted = list(dict.fromkeys("terminal" if name == "file" else name for name in wanted))
    wanted = list(dict.fromkeys([*wanted, *_skills_toolsets(trouble, layers)]))
    yield Remedy(
        f"only the toolsets that the needs take ({some(wanted, 9) or 'none'})",
        editing(partial(_only_toolsets, wanted, [server.name for server in trouble.policy.surface.servers])),
    )
    if confinement:
        yield from _confined(trouble, confinement, editing)
    elif contains:
        yield contained(trouble, layers, online=_shell_fetches(trouble))
    if documents and hooked:
        yield Remedy(
            "only the documents that its shell shows", partial(_with_rules, trouble, [HIDDEN_DOCUMENTS])
        )
    if "skills" in wanted:
        views = [f"allow skill_view:{name}" for name in skill_names(trouble.job_files, layers)]
        rules = ["deny skill_manage", "deny skill_view:*", *views]
        yield Remedy("only its own skills to open, and none to change", partial(_with_rules, trouble, rules))
    if "file" in wanted and trouble.through(LANGUAGE_SERVER_TOOL):
        yield Remedy(
            "no language servers",
            editing(lambda editor: put(editor.config, "lsp.enabled", False)),
            takes="the language servers' remarks on what any job or chat of this profile writes",
        )
    # Whatever lies in that other home may be what the job's commands rely on.
    if (home := other_home(trouble.job, layers)) and set(os.listdir(home)) <= {".cache"}:
        yield Remedy(
            "the real HOME for its commands",
            partial(with_variables, trouble.job, {HOME_MODE: "real"}),
            takes="the profile's own HOME, from every job and chat of its gateway",
        )
    if "file" in wanted and sends_scans(layers, trouble.needs):
        yield Remedy(
            "no scanned pages sent to Firecrawl",
            editing(lambda editor: put(editor.config, "file_tools.hosted_ocr", False)),
            takes="the reading of scanned PDFs, from every job and chat of this profile",
        )
    if "terminal" in wanted and any(each.target == VARIABLE + _SUDO for each in trouble.openings):
        takes = "the sudo password, from every job and chat of this profile"
        yield Remedy("no sudo password", partial(_without_sudo, trouble), takes=takes)
    if trouble.through("reply"):
        yield _attachments(trouble, editing)
    for server in trouble.servers:
        tools = trouble.needed_tools(server)
        # Where a shell that stays open reached the server too, a shorter list of tools closes nothing.
        closed = "terminal" not in wanted or confinement
        if tools and any(closed or _no_shell(each) for each in trouble.at(Sink.MCP)):
            title = f"only {some(tools, 9)} of {server}"
            if is_shared(layers) and can_list_tools(trouble.job, layers):
                yield Remedy(title, partial(_with_rules, trouble, server_rules(server, tools)))
            else:
                takes = f"the other tools of {server}, from every job and chat of this profile"
                yield Remedy(
                    title, editing(partial(_only_tools, server, tools)), takes=takes * is_shared(layers)
                )
    yield from _server_folders(trouble, editing)
    if needs_own_python(layers) and (python := environments_python(find_install(trouble.job))):
        yield Remedy(
            "its script started directly by Hermes's Python",
            editing(lambda editor: editor.entry.update(interpreter=python)),
        )
    written = [each for each in trouble.through(*_WRITERS) if "terminal" not in wanted or _no_shell(each)]
    if written and "file" in wanted and not confinement:
        roots = outermost(
            [*(trouble.needed("write") or [trouble.policy.workdir]), *written_by_others(layers)]
        )
        title = f"a write root of {some(map(trouble.short, roots), 9)}"
        takes = "the file tools' writing anywhere else, from every job and chat of this profile"
        yield Remedy(
            title,
            partial(with_variables, trouble.job, {_SAFE_ROOT: ":".join(roots)}),
            takes=takes * is_shared(layers),
        )


def limit(opening: Opening, trouble: Trouble) -> str:
    if script := trouble.policy.surface.commands.assumed:
        return (
            f"No setting of Hermes's confines a script-only job. Read {script}, and accept what it could do."
        )
    if memory := next((m for m in trouble.policy.surface.memories if opening.target.endswith(f":{m}")), ""):
        return (
            "Hermes gives every job's turns to its memory provider, and gives the job what that recalls of your chats. "
            f'Run the job in a profile without one, or add "deliver:{memory}" to its `trusted`.'
        )
    if _is_document(opening):
        return "This Hermes opens Word, Excel and notebook files outside any shell. Upgrade it, or drop the file tools."
    if opening.tools == {LANGUAGE_SERVER_TOOL}:
        return "Hermes starts language servers outside any shell. Set lsp.enabled to false."
    if INSTRUCTIONS_TOOL in opening.tools and trouble.makes_links:
        return "A needed command makes links, and Hermes follows one named AGENTS.md from outside its shell."
    if INSTRUCTIONS_TOOL in opening.tools and trouble.policy.surface.container_paths.contained:
        return "Hermes follows a link named AGENTS.md out of its container. Have its seccomp profile refuse links."
    if not _no_shell(opening):
        if trouble.policy.surface.container_paths.contained:
            return "A container has the whole network or none, and all that is in a folder that it is given."
        if confined_shell.bubblewrap():
            if opening.sink is not Sink.SEND:
                return ""
            wide = "Name the job's hosts in place of fetch:*, or give Hermes a web backend."
            return "Without a list of hosts, a confined shell has the whole network or none. " + (
                wide if "*" in trouble.hosts and _fetches_only_by_shell(trouble) else INSTALL
            )
        return (
            "Hermes's local terminal has no sandbox: a program that it starts can do all that the job's user can. "
            f"Bubblewrap confines it on Linux, and terminal.backend: docker anywhere.{_no_container(trouble)}"
        )
    if opening.tools == {"reply"}:
        shared = attached_by_others(trouble.job_files, _layers(trouble, trouble.job_files), [])
        return "Hermes attaches any file that the reply names, from outside any shell." + (
            " A gateway has one list of folders for that, and another job attaches files from this one."
        ) * bool(shared)
    if opening.sink is Sink.READ or opening.flow:
        outlet = " Whatever they read can leave by an outlet that is not in `trusted`." * bool(opening.flow)
        return f"Hermes has no read root: its file tools read all that the job's user can.{outlet}"
    if opening.sink is Sink.SEND:
        return no_host_list("Hermes")
    if opening.tools & set(_WRITERS) and written_by_others(_layers(trouble, trouble.job_files)):
        return "A gateway has one write root, which must hold the other jobs' folders too. Give the job a profile."
    if opening.tools & set(_WRITERS):
        return "A write root leaves nothing out. Name a folder in the needs that holds no protected file."
    return ""


def advice(job: Job, workdir: str, need: Need) -> str:
    if need.kind == "read" and need.value.endswith(_BINARY):
        return "Hermes's file tools open no file of that kind. Add a `run:` need for the program that does."
    own = working_folder(job, job.needs, workdir)
    lone = need.kind == "write" and file_for(need.value, "any") == need.value and not within(need.value, own)
    return _LONE_FILE * lone


def settings(sink: Sink, tool: str) -> tuple[str, ...]:
    if tool in _SHELL:
        approvals = ("approvals", "command_allowlist", "HERMES_YOLO_MODE", "security.tirith_*")
        return (*_TOOLSETS, *approvals, "terminal.backend", "terminal.docker_*", "PATH", "SHELL")
    if tool == LANGUAGE_SERVER_TOOL:
        return (*_TOOLSETS, "lsp")
    if tool == "reply":
        return ("deliver", "gateway.strict", "gateway.media_delivery_allow_dirs")
    if sink is Sink.MCP or tool.startswith("mcp__"):
        return (*_TOOLSETS, "mcp_servers.*.tools", "mcp_servers.*.enabled")
    if sink is Sink.SEND:
        return (*_TOOLSETS, "security.website_blocklist")
    return _TOOLSETS if sink is Sink.READ else (*_TOOLSETS, _SAFE_ROOT)


def _is_document(opening: Opening) -> bool:
    return opening.sink is Sink.READ and opening.target.endswith(f"/{NOTEBOOK}")


def _shell_fetches(trouble: Trouble) -> bool:
    """The web tools reach every host, so a shell that can keep to the needed ones does their work."""
    by_shell = trouble.contacted or _fetches_only_by_shell(trouble) or shell_fetches_all(trouble)
    return bool(trouble.hosts and by_shell)


def _fetches_only_by_shell(trouble: Trouble) -> bool:
    """The web tools work from outside any sandbox, when they have a backend."""
    return bool({"curl", "wget"} & set(trouble.programs)) or not trouble.policy.surface.can_fetch


def _confinement(trouble: Trouble, wanted: list[str]) -> Confinement | None:
    """The file tools go through the shell too, so it is also Hermes's only read root."""
    layers = _layers(trouble, trouble.job_files)
    workdir = _new_workdir(trouble, layers) or trouble.policy.workdir
    opened = "terminal" in wanted and trouble.through(*_SHELL)
    # A write root would hold for the whole gateway.
    tools = (*_READERS, *_WRITERS * is_shared(layers))
    opened = opened or [each for each in trouble.through(*tools) if "file" in wanted]
    # Ours is made anew when the needs have outgrown it.
    has_ours = layers.limits.shell in layers.code.wrappers or one_shell_for_all(trouble.job_files, layers)
    ours = has_ours and (trouble.broken or trouble.through(*_WRITERS))
    if can_confine(trouble.job, layers) and (opened or ours):
        skills = skill_places(trouble.job_files, layers)
        made = confinement_for(trouble, layers.limits.own_folder, workdir, _shell_fetches(trouble), skills)
        if "*" in trouble.hosts and _fetches_only_by_shell(trouble):
            made = replace(made, network=True, reach=None)
        saved = tuple(f"{layers.root}/{name}" for name in SAVED_ANSWERS)
        # Hermes's shell is a login shell. An empty value is one that the guard does not know.
        exported = {
            name: value or "unknown" for name, value in trouble.policy.surface.start_up_settings.items()
        }
        start_up = {*made.start_up, *own_settings(trouble.job_files, layers, exported)}
        return replace(made, links=trouble.makes_links, results=saved, start_up=tuple(start_up))
    return None


def _new_workdir(trouble: Trouble, layers: Layers) -> str:
    """A job that starts in its home stays there, since its relative paths do too.

    One that runs git there must first go to its repository, so it may as well start in it. One that names no
    relative path is moved too, if Hermes would hand it the instruction files of other folders.
    """
    home, workdir = trouble.job.home, trouble.policy.workdir
    lost = any(need.runs_git and need.git_folder(home, workdir) == workdir for need in trouble.needs)
    if not lost and loads_folder_instructions(layers) and not names_relative_path(". ".join(layers.asked)):
        lost = bool(one_outside(trouble.view, FOLDER_INSTRUCTIONS, workdir))
    relative = (word for need in trouble.needs for word in need.words if not word.startswith(("/", "~")))
    rooted = any(os.path.lexists(f"{workdir}/{word}") for word in relative if word != ".")
    # A job with a script could be moved only by `terminal.cwd`, which would move the others into its folder too.
    follow = serves_chats(layers) or any(not each.entry.get("workdir") for each in neighbours(layers))
    if not (lost and within(home, workdir)) or rooted or (follow and scripts_of(layers.entry, layers)):
        return ""
    folders = list(filter(os.path.isdir, trouble.needed("write")))
    return next(itertools.chain(filter(repository_of, folders), folders), "")


def _confined(trouble: Trouble, confinement: Confinement, editing: _Editing) -> Iterator[Remedy]:
    layers = _layers(trouble, trouble.job_files)
    if workdir := _new_workdir(trouble, layers):
        title = f"{trouble.short(workdir)} as its workdir"
        # A job's own workdir would also be its script's, in place of the folder that the script lies in.
        if scripts_of(layers.entry, layers):
            yield Remedy(title, editing(lambda editor: put(editor.config, "terminal.cwd", workdir)))
        else:
            yield Remedy(title, editing(lambda editor: editor.entry.update(workdir=workdir)))
    note = "This shell is this job's alone. The gateway's other jobs and its chats get only the PATH in .env."
    if one_shell_for_all(trouble.job_files, layers):
        note = (
            "One shell has confined every job and chat of this gateway. Each job that works in its folders keeps a "
            "copy of it. The other jobs and the chats get the plain shell back."
        )
    yield Remedy(
        title_of(confinement, trouble),
        lambda job_files: with_own_limits(trouble.job, job_files, confinement.files()),
        takes="its commands' view of all other files, and of Hermes's secret variables"
        + "; the making of symbolic links" * (not confinement.links),
        note=note,
    )


def _with_rules(trouble: Trouble, rules: list[str], job_files: JobFiles) -> dict[str, bytes]:
    own = _layers(trouble, job_files).limits.with_rules(job_files, rules)
    return with_own_limits(trouble.job, job_files, own)


def _skills_toolsets(trouble: Trouble, layers: Layers) -> list[str]:
    """Those that the job has and its skills use, where they open nothing beyond the needs."""
    text = f"{layers.entry.get('prompt')} {skills_text(trouble.job_files, layers)}"
    harmless = {
        "web": "web_extract" in text and "*" in trouble.hosts and trouble.policy.surface.can_fetch,
        "skills": opens_skills(trouble.job_files, layers) and can_list_tools(trouble.job, layers),
    }
    return [name for name, keeps in harmless.items() if keeps and has_toolset(layers, name)]


def _server_folders(trouble: Trouble, editing: _Editing) -> Iterator[Remedy]:
    """A gateway starts servers in `terminal.cwd` or the home. A needed one may rely on any other start's folder."""
    layers, home = _layers(trouble, trouble.job_files), trouble.job.home
    by_gateway = trouble.job.table.entry == "gateway" and not (layers.under_systemd or layers.desktop)
    unmoved = by_gateway and layers.gateway == layers.root
    subjects = [each.subject for each in trouble.policy.caveats.unseen]
    folder = layers.chat_folder if os.path.isdir(layers.chat_folder) else home
    if is_the_jobs(trouble.job, trouble.needs, layers.workdir, folder):
        return
    for name, server in table(layers.config, "mcp_servers").items():
        held = any(each.startswith(f"{STARTS_IN}{name}:") for each in subjects)
        if held and not dig(server, "cwd") and (unmoved or not trouble.needed_tools(name)):
            yield Remedy(
                f"{name} started in {trouble.short(folder)}", editing(partial(_start_in, name, folder))
            )


def _start_in(name: str, folder: str, editor: Editor) -> None:
    table(editor.config, "mcp_servers", name)["cwd"] = folder


def _attachments(trouble: Trouble, editing: _Editing) -> Remedy:
    """Hermes attaches a file by itself, so no shell confines that."""
    layers = _layers(trouble, trouble.job_files)
    roots = [root for root in trouble.needed("write") if not trouble.secrets_in([root])]
    # Every job of the gateway can attach what one can, so among others a job gets its folders only if it asks.
    roots = roots if not layers.others or attaches(trouble.job_files, layers) else []
    allowed = names(dig(layers.config, "gateway", "media_delivery_allow_dirs"))
    roots = sorted({*roots, *attached_by_others(trouble.job_files, layers, allowed)})
    takes = "attachments from any other folder but Hermes's caches, from every job and chat of this gateway"
    remedy = partial(Remedy, takes=takes * is_shared(layers))
    title = f"attachments only from {some(map(trouble.short, roots), 9)}" if roots else "no attachments"
    values = zip(
        ("DELIVERY_STRICT", "TRUST_RECENT_FILES", "ALLOW_DIRS"), ("1", "0", ":".join(roots)), strict=True
    )
    variables = partial(
        with_variables, trouble.job, {f"HERMES_MEDIA_{name}": value for name, value in values}
    )
    settings = {"strict": True, "trust_recent_files": False, "media_delivery_allow_dirs": roots}

    def change(editor: Editor) -> None:
        for key, value in settings.items():
            put(editor.config, f"gateway.{key}", value)

    # Only a profile's own gateway turns its settings into the variables. Another profile's reads one or the other.
    if layers.gateway != layers.root:
        return remedy(title, lambda job_files: variables(job_files) | editing(change)(job_files))
    by_gateway = trouble.job.table.entry == "gateway" and not layers.desktop
    return remedy(title, editing(change) if by_gateway else variables)


def _no_container(trouble: Trouble) -> str:
    """Why a container cannot be tried here, if it cannot."""
    from guard.run.chamber.podman import image_to_run

    try:
        image_to_run(image_name(_layers(trouble, trouble.job_files)))
    except ChamberError as error:
        return f" That could not be tried: {error}"
    return ""


def _no_shell(opening: Opening) -> bool:
    return not opening.tools & set(_SHELL)


def _layers(trouble: Trouble, job_files: JobFiles) -> Layers:
    return read_layers(trouble.job, job_files, find_install(trouble.job))


def _needed_toolsets(trouble: Trouble) -> list[str]:
    by_kind = {"read": "file", "write": "file", "run": "terminal", "env": "terminal", "agent": "delegation"}
    wanted = [
        by_kind.get(need.kind) or need.value.partition("/")[0]
        for need in trouble.needs
        if need.kind in (*by_kind, "mcp")
    ]
    if by_shell := _shell_fetches(trouble):
        wanted.append("terminal")
    if (trouble.hosts and not by_shell) or ("*" in trouble.hosts and not _fetches_only_by_shell(trouble)):
        wanted.append("web")
    if trouble.searches and "web" not in wanted:
        wanted.append("search")
    return list(dict.fromkeys(wanted))


def _only_toolsets(wanted: list[str], servers: list[str], editor: Editor) -> None:
    """In the job's own entry, so that no other job changes."""
    before = editor.layers.toolsets
    with_servers = bool(set(wanted) & set(servers))
    kept = [
        name for name in before if name in (*wanted, *_HARMLESS) and not (with_servers and name == "no_mcp")
    ]
    # A list that names no server gets them all, and an empty one gets everything.
    after = list(dict.fromkeys([*kept, *wanted, *(["no_mcp"] if servers and not with_servers else [])]))
    if set(after) != set(before) or not before:
        editor.entry["enabled_toolsets"] = after if set(after) - {"no_mcp"} else ["todo", "no_mcp"]


def _only_tools(name: str, tools: list[str], editor: Editor) -> None:
    server = table(editor.config, "mcp_servers", name)
    included = dig(server, "tools", "include")
    if isinstance(included, list) and set(tools) <= set(names(included)):
        drop(included, lambda tool: tool not in tools)
    else:
        put(server, "tools.include", list(dict.fromkeys(each for tool in tools for each in _spellings(tool))))
    for switch, extras in SERVER_EXTRAS.items():
        if not set(extras) & set(tools):
            put(server, f"tools.{switch}", False)


def _spellings(tool: str) -> list[str]:
    """Hermes shows `query-docs` as `query_docs`, so a need may have that name. Its list takes only the server's own."""
    first, *rest = tool.split("_")
    if len(rest) > 3:
        return [tool, tool.replace("_", "-")]
    return [
        first + "".join(parts) for parts in itertools.product(*((f"_{each}", f"-{each}") for each in rest))
    ]


def _without_sudo(trouble: Trouble, job_files: JobFiles) -> dict[str, bytes]:
    """A later line overrides the password, so the operator does not lose it."""
    having = (path for path, env in _layers(trouble, job_files).envs.items() if env.values.get(_SUDO))
    return {path: with_line(job_files.read(path) or b"", f"{_SUDO}=") for path in having}
