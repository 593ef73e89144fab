"""A hook's command that goes through a confined shell in one job's folder, and stays as it was anywhere else."""

import re
import shlex
from typing import NamedTuple

_WORD = r"""(?:[\w@%+=:,./-]|'[^']*'|"'")+"""
_FORM = re.compile(rf'\[ "\$(\w+)" -ef ({_WORD}) \] && exec ({_WORD}) -c ({_WORD}); (.*)', re.DOTALL)


class ConfinedHook(NamedTuple):
    variable: str
    """The one in which the harness tells a hook its project's folder."""
    folder: str
    shell: str
    inside: str
    otherwise: str

    def __str__(self) -> str:
        folder, shell, inside = map(shlex.quote, (self.folder, self.shell, self.inside))
        return f'[ "${self.variable}" -ef {folder} ] && exec {shell} -c {inside}; {self.otherwise}'

    @classmethod
    def of(cls, command: str) -> "ConfinedHook | None":
        if not (found := _FORM.fullmatch(command)):
            return None
        folder, shell, inside = (shlex.split(word)[0] for word in found.group(2, 3, 4))
        return cls(found[1], folder, shell, inside, found[5])
