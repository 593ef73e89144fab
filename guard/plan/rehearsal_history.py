"""Have a rehearsal's repository track the files that the real one does, without a copy of its history.

The witness plays every remote with one empty commit. In the job's copy, a commit of the tracked files stands in for
that one, as `git replace` arranges it. So the work tree is clean, and level with its remotes.
"""

import os
import shlex

from guard.policy.git import Repository
from guard.run.witness.pages import FIRST_COMMIT

_LIST = "guard-tracked"
_SETTINGS = (
    "core.hooksPath=/dev/null", "core.fsmonitor=false", "core.compression=0", "tag.gpgSign=false", "user.name=Job",
    "user.email=job@example.com",
)  # fmt: skip
_COMMIT = """(
    cd {top} && PATH=$PATH:/usr/bin || exit
    git() {{ command git {settings} "$@"; }}
    git update-index --add --remove -z --stdin < {listed} &&
        older=$(git commit-tree -m Before {empty}^{{tree}}) &&
        git update-ref refs/replace/{empty} "$(git commit-tree -m Work -p "$older" "$(git write-tree)")" &&
        for tag in {tags}; do git tag -a -m Release -- "$tag" "$older"; done
) < /dev/null > /dev/null 2>&1
"""


def tracking(repository: Repository) -> tuple[dict[str, bytes], str]:
    """The list of its files, and the shell text that commits them inside the chamber."""
    paths = (path for path in sorted(repository.tracked()) if os.path.islink(path) or os.path.isfile(path))
    names = b"".join(os.fsencode(os.path.relpath(path, repository.top)) + b"\0" for path in paths)
    listed = f"{repository.folder}/{_LIST}"
    return {listed: names}, _COMMIT.format(
        top=shlex.quote(repository.top),
        settings=" ".join(f"-c {each}" for each in _SETTINGS),
        listed=shlex.quote(listed),
        empty=FIRST_COMMIT,
        tags=shlex.join(repository.latest_tag()),
    )
