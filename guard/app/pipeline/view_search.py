"""Search a job's view on the host: by name, by content, through its links, and in git's settings and history."""

import contextlib
import glob
import os
import re
import stat
import time
from collections.abc import Iterator

from guard.app.pipeline.prompt_files import prompt_files
from guard.harnesses.documents import digest
from guard.harnesses.policy import Policy
from guard.policy.boundary import credential_files
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Config, Job
from guard.policy.git import Repository, read_settings
from guard.policy.job_folders import written_folders
from guard.policy.listing import list_folders, stamps_of
from guard.policy.needs import Need
from guard.policy.paths import (
    is_python_link,
    really_within,
    repository_of,
    resolver,
    spellings,
    tilde,
    within,
)
from guard.policy.scanner import MOST_BYTES, OFTEN_MADE_UP, has_token, scan, scanner_version
from guard.policy.sensitive import KEY_FOLDERS, has_secret_name, holds_no_login, is_secret, secret_names
from guard.policy.view import Searched, View
from guard.store.search_cache import History, SearchCache
from guard.text import legible, some

BY_NAME = "credentials, by its name"
_SETTLED_NS = 2_000_000_000
"""A file that changed within one tick of the clock could change again, and keep its stamp."""
_TEST_DATA = re.compile(r"(^|/)(tests?|__tests__|spec|fixtures|testdata|examples?)/")
_SYSTEMS_OWN = ("/etc/ssl", "/etc/pki", "/etc/ca-certificates", "/etc/alternatives")
_BOOKKEEPING = re.compile(r"\w*HEAD|index|packed-refs|\w+MSG|description|commondir|.*\.lock")


def search_view(config: Config, job: Job, needs: list[Need], policy: Policy, view: View) -> Searched:
    workdir = policy.workdir
    began, cache = time.time_ns(), SearchCache.load(config.state, job.name)
    skipped = spellings([str(config.state), str(config.receipts), *job.protect], view.own)
    tops = [path for path in view.own if not really_within(path, job.protect)]
    found = Searched(view, list_folders(filter(os.path.isdir, tops), skipped, MOST_BYTES))
    repositories = [Repository.at(entry) for entry in sorted(found.listing.git)]
    single = stamps_of([*tops, *view.git_settings, *_tool_files(view), *_git_files(repositories)])
    single |= {} if job.table.image else stamps_of(_system_files(job.uid))
    prompts = {path: os.path.realpath(path) for path in prompt_files(job, policy) if os.path.isfile(path)}
    unseen = stamps_of([real for real in prompts.values() if not (view.searches(real) or real in single)])
    kept = _scanned(found, single | unseen, cache, config, began)
    holding = set(map(os.path.realpath, found.secrets))
    found.in_prompts = {path for path, real in prompts.items() if real in holding}
    found.secrets = {path: kind for path, kind in found.secrets.items() if path not in unseen}
    found.secrets |= _by_name(found, single) | dict(_logins(view, repositories))
    _drop_test_data(found.secrets, repositories)
    found.secrets |= _hard_links(
        found, [*job.protect, *credential_files(job, config.state, workdir)], job.home
    )
    for repository in repositories:
        _search_history(found, repository, config, job, cache, kept)
    resolve = resolver()
    found.outward = [link for link in sorted(found.listing.links) if _leads_out(link, resolve(link), view)]
    found.repositories = _writable(repositories, job, written_folders(needs, workdir))
    if unlisted := sorted(tilde(path, job.home) for path in found.listing.unlisted):
        fact = f"The job's view was not searched in {some(unlisted)}: the guard may not list it, or ran out of time."
        fix = "Let the guard's user list it, or name narrower folders in the needs."
        found.caveats.append(Caveat(Unseen.PLACE, f"unsearched:{digest(unlisted)}", fact, fix))
    if kept != cache:
        kept.save(config.state, job.name)
    return found


def _tool_files(view: View) -> Iterator[str]:
    """The operator's own scripts and settings among the toolchains. What lies deeper is other people's code."""
    for top in (each for each in view.tools if within(each, view.home) and not view.searches(each)):
        for folder in (top, f"{top}/bin", f"{top}/etc"):
            with contextlib.suppress(OSError):
                yield from (each.path for each in list(os.scandir(folder)) if not each.is_symlink())


def _system_files(uid: int) -> Iterator[str]:
    """Of the machine's settings, those that people put a secret in and leave open to the job's user."""
    listing = list_folders(["/etc"], _SYSTEMS_OWN, MOST_BYTES)
    named = (f"{path}/{name}" for path, each in listing.folders.items() for name in secret_names(each.names))
    for path in (*named, "/etc/environment", "/etc/crontab", *glob.glob("/etc/cron.d/*")):
        with contextlib.suppress(OSError):
            found = os.stat(path)
            if found.st_mode & stat.S_IROTH or found.st_uid == uid != 0:
                yield path


def _git_files(repositories: list[Repository]) -> Iterator[str]:
    """Hooks, and whatever the operator keeps beside git's own files."""
    for folder in (path for each in repositories for path in (each.common, f"{each.common}/hooks")):
        with contextlib.suppress(OSError):
            names = (name for name in os.listdir(folder) if not name.endswith(".sample"))
            yield from (f"{folder}/{name}" for name in names if not _BOOKKEEPING.fullmatch(name))


def _scanned(
    found: Searched, single: dict[str, int], cache: SearchCache, config: Config, began: int
) -> SearchCache:
    """Add what the files hold, and return what to remember of that."""
    folders, version = found.listing.folders, scanner_version()
    known = set(cache.scanned) if cache.scanner == version else set()
    kinds = {stamp: kind for stamp, kind in cache.found.items() if stamp in known}
    clean = known.difference(kinds)
    doubtful = {
        f"{path}/{name}": stamp
        for path, folder in folders.items()
        if not clean.issuperset(folder.stamps)
        for name, stamp in zip(folder.names, folder.stamps, strict=True)
    } | single
    changed = {path for path, stamp in doubtful.items() if stamp not in known}
    kinds |= {
        doubtful[path]: kind for path, kind in scan(changed, found.view.own, config.state / "cache").items()
    }
    found.secrets |= {path: kinds[stamp] for path, stamp in doubtful.items() if stamp in kinds}
    if not changed:
        return cache.model_copy(update={"histories": {}})
    settled = [
        s for each in folders.values() for s in each.stamps if s in known or began - each.newest > _SETTLED_NS
    ]
    settled += [stamp for path, stamp in single.items() if _is_settled(path, began)]
    return SearchCache(
        scanner=version, scanned=list(set(settled)), found={s: kinds[s] for s in kinds.keys() & settled}
    )


def _is_settled(path: str, began: int) -> bool:
    with contextlib.suppress(OSError):
        return began - os.stat(path).st_ctime_ns > _SETTLED_NS
    return False


def _by_name(found: Searched, single: dict[str, int]) -> dict[str, str]:
    home, listing = found.view.home, found.listing
    keys = {f"{home}/{name}" for name in KEY_FOLDERS}
    named = [
        f"{path}/{name}"
        for path, folder in listing.folders.items()
        for name in (folder.names if path in keys else secret_names(folder.names))
    ]
    links = (link for link in listing.links if not listing.folders[os.path.dirname(link)].packaged)
    secret = (
        path for path in (*named, *links, *single) if is_secret(path, home) and not holds_no_login(path)
    )
    return {path: BY_NAME for path in secret if path not in found.secrets}


def _logins(view: View, repositories: list[Repository]) -> Iterator[tuple[str, str]]:
    files = [*view.git_settings[:1], *(file for each in repositories for file in each.settings_files)]
    files += [path for path in view.git_settings[1:] if not path.endswith(("ignore", "attributes"))]
    for setting in read_settings(dict.fromkeys(files), view.home)[0]:
        if setting.has_login and view.shows(setting.file):
            yield setting.file, "a login in git's settings"


def _drop_test_data(secrets: dict[str, str], repositories: list[Repository]) -> None:
    """A key or a `.env` that is committed among a project's tests is made up. A provider's token is not."""
    for repository in repositories:
        own = [
            path
            for path, kind in secrets.items()
            if kind in (BY_NAME, *OFTEN_MADE_UP) and within(path, repository.top)
            if _TEST_DATA.search(path.removeprefix(repository.top))
        ]
        for path in repository.tracked().intersection(own) if own else ():
            del secrets[path]


def _hard_links(found: Searched, protected: list[str], home: str) -> dict[str, str]:
    if not (shared := found.listing.hard_links):
        return {}
    others = list_folders(filter(os.path.isdir, protected), (), MOST_BYTES).hard_links
    others |= {path: ((s := os.stat(path)).st_dev, s.st_ino) for path in filter(os.path.isfile, protected)}
    names = {inode: path for path, inode in others.items()}
    return {
        path: f"a hard link to {tilde(names[inode], home)}"
        for path, inode in shared.items()
        if inode in names and path not in others
    }


def _search_history(
    found: Searched, repository: Repository, config: Config, job: Job, cache: SearchCache, kept: SearchCache
) -> None:
    """To hide a file is no use while `git show` prints it."""
    if not (os.path.isdir(f"{repository.common}/objects") and found.view.shows(repository.common)):
        return
    top, name = os.path.realpath(repository.top), legible(repository.entry)
    hidden = (os.path.realpath(path) for path in (*job.protect, *found.secrets))
    protected = sorted(os.path.relpath(path, top) for path in hidden if within(path, top) and path != top)
    asked = list(map(legible, protected))
    before = cache.histories.get(name)
    if not (stored := repository.history(before.commits if before and before.protected == asked else [])):
        place = tilde(repository.entry, job.home)
        fact = f"Git could not list the history in {place}, so no protected file was looked for there."
        fix = "Install git, or mend that repository until `git fsck` passes."
        found.caveats.append(Caveat(Unseen.PLACE, f"history:{place}", fact, fix))
        return
    commits, objects = stored
    paths = set(objects.values())
    held = {path for path in protected if any(within(each, path) for each in paths)}
    # A file that is there today has been judged by its contents.
    files = paths.difference(map(os.path.dirname, paths))
    gone = (path for path in files if has_secret_name(path) and not _TEST_DATA.search(path))
    held |= {path for path in gone if not os.path.lexists(f"{top}/{path}")}
    # Git adds a line to each file that it prints, so half of the scanner's limit is safe.
    if not held and has_token(repository.contents(objects, MOST_BYTES // 2), config.state / "cache"):
        held.add("a file that once held a token")
    if held:
        found.histories[repository] = sorted(held)
    else:
        kept.histories[name] = History(protected=asked, commits=commits)


def _leads_out(link: str, real: str, view: View) -> bool:
    return not (view.searches(real) or is_python_link(link)) and os.path.exists(real) and not view.shows(real)


def _writable(repositories: list[Repository], job: Job, written: list[str]) -> list[Repository]:
    """Also one that holds a folder of the job's, since its hooks may run what the job leaves there."""
    inside = [each for each in repositories if any(within(each.top, folder) for folder in written)]
    above = (top for top in map(repository_of, written) if top and not within(job.home, top))
    return list(dict.fromkeys([*inside, *(Repository.at(f"{top}/.git") for top in above)]))
