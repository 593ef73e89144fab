"""The skills of a job, and the variables and files that viewing a skill passes into a container."""

import glob
import itertools
import os
import re
from string import Template
from typing import Any

from guard.core.places import outermost
from guard.errors import InputError
from guard.harnesses.coding.agents import header
from guard.harnesses.documents import dig, names
from guard.harnesses.hermes.knowledge import PLATFORM_VARIABLES
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.overview import has_toolset
from guard.policy.declared import Caveat, Unseen
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand, tilde, within
from guard.policy.prompt_paths import used_paths
from guard.policy.prompts import asking
from guard.policy.reading import parse_yaml

_DECLARES_VARIABLES = re.compile(r"required_environment_variables|env_vars|collect_secrets")
_FILES = "its credential files"


def named_skills(job_files: JobFiles, layers: Layers) -> dict[str, list[str]]:
    """For each skill or bundle that the job names, the files that Hermes may put in its prompt."""
    return _files_of(names(layers.entry.get("skills") or layers.entry.get("skill")), job_files, layers)


def loaded_skills(job_files: JobFiles, layers: Layers) -> dict[str, list[str]]:
    """Those, and the ones that the profile pins."""
    return named_skills(job_files, layers) | _files_of(_pinned(layers), job_files, layers)


def _pinned(layers: Layers) -> list[str]:
    """Hermes loads them only for a job that has a workdir and the skill tools."""
    pinned = names(dig(layers.config, "skills", "auto_load"))
    loads = pinned and layers.entry.get("workdir") and has_toolset(layers, "skills")
    return pinned if loads and layers.release.pins_skills else []


def _files_of(named: list[str], job_files: JobFiles, layers: Layers) -> dict[str, list[str]]:
    if not named:
        return {}
    every, found = _skill_files(job_files, layers), {}
    bundles = sorted(glob.glob(f"{glob.escape(layers.root)}/skill-bundles/*.y*ml"))
    for name in named:
        # Every word of a bundle is tried as a member, which may find a skill too many.
        own = [path for path in bundles if _slug(name) in _names(path, job_files.read(path) or b"")]
        words = (
            re.findall(r"[\w./-]+", (job_files.read(path) or b"").decode(errors="replace")) for path in own
        )
        wanted = {_slug(os.path.basename(word)) for word in (name, *itertools.chain(*words))}
        found[name] = own + [path for path in every if wanted & _names(path, job_files.read(path) or b"")]
    return found


def skill_folders(job_files: JobFiles, layers: Layers) -> list[str]:
    """The job's own skills, and those that they refer to, may bring scripts and notes."""
    return [os.path.dirname(path) for path in _own_skills(job_files, layers)]


def skill_places(job_files: JobFiles, layers: Layers) -> list[str]:
    """Those folders, and what the job's skills name by its path among the other skills."""
    tops = (f"{layers.root}/skills", *outside_skill_folders(layers))
    named = (
        path
        for skill in _attached(job_files, layers)
        for sentence in _asked_by(job_files, skill)
        for _, path in used_paths(sentence, layers.home, os.path.dirname(skill))
    )
    shared = (
        path for path in named if os.path.exists(path) and any(path.startswith(f"{top}/") for top in tops)
    )
    return outermost([*skill_folders(job_files, layers), *shared])


def _asked_by(job_files: JobFiles, skill: str) -> list[str]:
    return asking((job_files.read(skill) or b"").decode(errors="replace"))


def skill_names(job_files: JobFiles, layers: Layers) -> list[str]:
    """Each name under which `skill_view` opens one of those."""
    tops, found = (f"{layers.root}/skills", *outside_skill_folders(layers)), set()
    for path in _own_skills(job_files, layers):
        folder = os.path.dirname(path)
        found |= {os.path.basename(folder), *names(dig(_declared(job_files, path), "name"))}
        found |= {os.path.relpath(folder, top) for top in tops if within(folder, top)}
    return sorted(name for name in found if re.fullmatch(r"[\w ./-]+", name))


def skills_text(job_files: JobFiles, layers: Layers) -> str:
    """What the skills that the job names tell the model."""
    return "\n".join(
        (job_files.read(path) or b"").decode(errors="replace") for path in _attached(job_files, layers)
    )


def opens_skills(job_files: JobFiles, layers: Layers) -> bool:
    """Whether the job has a pinned skill, or one that sends the model to what is not in its prompt."""
    attached = _attached(job_files, layers)
    linked = (f"{os.path.dirname(path)}/{name}" for path in attached for name in ("references", "templates"))
    related = _own_skills(job_files, layers) != attached or bool(_pinned(layers))
    return related or "skill_view" in skills_text(job_files, layers) or any(map(os.path.isdir, linked))


def _attached(job_files: JobFiles, layers: Layers) -> list[str]:
    named = (path for paths in loaded_skills(job_files, layers).values() for path in paths)
    return [path for path in dict.fromkeys(named) if path.endswith("/SKILL.md")]


def _own_skills(job_files: JobFiles, layers: Layers) -> list[str]:
    attached = _attached(job_files, layers)
    headers = [_declared(job_files, path) for path in attached]
    listed = (
        dig(each, *above, "related_skills") for each in headers for above in ((), ("metadata", "hermes"))
    )
    related = {_slug(name) for each in listed for text in names(each) for name in text.split(",")}
    sentences = [each for path in attached for each in _asked_by(job_files, path)]
    related |= set(map(_slug, _asked_for(job_files, layers, sentences)))
    others = (path for path in _skill_files(job_files, layers) if path not in attached) if related else ()
    return attached + [path for path in others if related & _names(path, job_files.read(path) or b"")]


def _declared(job_files: JobFiles, path: str) -> Any:
    try:
        return parse_yaml(header(job_files.read(path) or b""), path)
    except InputError:
        return None


def unattached_skills(job_files: JobFiles, layers: Layers) -> list[str]:
    """Those that the prompt asks for, and that Hermes does not load with the job. The model must open them itself."""
    return _asked_for(job_files, layers, layers.asked)


def _asked_for(job_files: JobFiles, layers: Layers, asked: list[str]) -> list[str]:
    sentences = [f"-{_slug(each)}-" for each in asked if re.search(r"(?i)skill|技能", each)]
    if not sentences:
        return []
    attached = {path for paths in named_skills(job_files, layers).values() for path in paths}
    others = (path for path in _skill_files(job_files, layers) if path not in attached)
    installed = dict.fromkeys(os.path.basename(os.path.dirname(path)) for path in others)
    return [name for name in installed if any(_asks_for(each, name) for each in sentences)]


def _asks_for(sentence: str, skill: str) -> bool:
    """A name of one word may be any word of the sentence, so it must stand next to the word for a skill."""
    name = re.escape(_slug(skill))
    forms = [
        rf"{name}-?(skills?|技能)",
        rf"(skills?(-view)?(-name[ds]?|-called)?|技能)-?{name}",
        *[name] * ("-" in name),
    ]
    return any(re.search(rf"(?<![a-z0-9]){form}(?![a-z0-9])", sentence) for form in forms)


def _names(path: str, data: bytes) -> set[str]:
    """A skill goes by its folder's name and a bundle by its file's. Each also goes by the name that it declares."""
    stem = os.path.basename(path.removesuffix("/SKILL.md")).removesuffix(".yaml").removesuffix(".yml")
    declared = re.findall(r"(?m)^name:(.*)", data.decode("utf-8-sig", errors="replace"))
    return {_slug(name) for name in (stem, *declared[:1])}


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")


def outside_skill_folders(layers: Layers) -> list[str]:
    """Those that Hermes loads skills from, besides the profile's own."""

    def listed(key: str) -> list[str]:
        given = names(dig(layers.config, "skills", key))
        return [
            expand(Template(each).safe_substitute(layers.variables), layers.home, layers.root)
            for each in given
        ]

    projects = listed("trusted_project_dirs")
    return [
        *listed("external_dirs"),
        *(f"{top}/{each}/skills" for top in projects for each in (".hermes", ".agents")),
    ]


def _skill_files(job_files: JobFiles, layers: Layers) -> list[str]:
    found: list[str] = []
    for folder in (f"{layers.root}/skills", *outside_skill_folders(layers)):
        live = glob.glob(f"{glob.escape(folder)}/**/SKILL.md", recursive=True)
        proposed = [path for path in job_files.overlay if within(path, folder) and path.endswith("/SKILL.md")]
        found += sorted({*live, *proposed})
    return found


def passed_in(job_files: JobFiles, layers: Layers) -> dict[str, list[str]]:
    """By skill file. A variable that is not set has nothing to give."""
    found = {}
    for path in _skill_files(job_files, layers):
        text = header(job_files.read(path) or b"")
        words = set(re.findall(r"\w+", text)) if _DECLARES_VARIABLES.search(text) else set()
        given = sorted(name for name in words - {"HOME", "PATH"} if layers.variables.get(name))
        if given := given + [_FILES] * ("required_credential_files" in text):
            found[tilde(path, layers.home)] = given
    return found


def staged_skills(job_files: JobFiles, layers: Layers) -> dict[str, bytes]:
    """By name: the header of each skill that passes something in, for the script to view."""
    found = {}
    for number, path in enumerate(passed_in(job_files, layers)):
        text = header(layers.scrubber.file(job_files.read(expand(path, layers.home, "/")) or b""))
        found[f"guard-skill-{number}"] = f"---\n{text.strip()}\n---\nNotes.\n".encode()
    return found


def skill_caveats(passed: dict[str, list[str]], layers: Layers) -> list[Caveat]:
    """The probes read variables after viewing a skill. They do not see its files, or a job that starts with it."""
    preloaded = layers.entry.get("skills") or layers.entry.get("skill")
    return [
        Caveat(
            Unseen.SETTING,
            subject=f"{path}:{','.join(given)}",
            fact=f"Loading {path} hands {', '.join(given)} to the container, and no probe reads that.",
            fix="Remove that skill, or take skills from the job.",
        )
        for path, given in passed.items()
        if preloaded or _FILES in given or any(name.startswith(PLATFORM_VARIABLES) for name in given)
    ]
