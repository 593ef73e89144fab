"""Signs in a harness's answer that a call was not refused, but cut short. They can only turn silence into unknown."""

import re

_STARVED = (
    r"(?i)timed[ _-]?out(?!\W{1,3}(false|null|none|no|0)\b)|TimeoutError|exceeded the timeout|\"status\": \"timeout\""
    r"|exit(ed with|_| )? ?code\W{1,3}(28|124|137|-9)\b|Signal: (9|SIGKILL)\b|\(exit (124|137)\)"
    # Answered while the command still runs.
    r"|running with (session|cell) ID|^session ID \d|moved to (the )?background|running in background"
)
_EXHAUSTED = (
    r"No space left on device|ENOSPC|Disk quota exceeded|Cannot allocate memory|Too many open files"
    r"|fork.{0,20}Resource temporarily unavailable"
)


class Signs:
    def __init__(self, trouble: str) -> None:
        """`trouble` is how this harness says that its own sandbox or reviewer failed."""
        patterns = {"starved": _STARVED, "exhausted": _EXHAUSTED, "trouble": trouble}
        self._patterns = {name: re.compile(pattern, re.MULTILINE) for name, pattern in patterns.items()}

    def found(self, answer: str, quoted: str) -> dict[str, str]:
        """Each sign, with the rest of its line. Words that the call or its files hold are only an echo."""
        return {
            name: answer[match.start() : match.start() + 300].splitlines()[0]
            for name, pattern in self._patterns.items()
            if (match := next((each for each in pattern.finditer(answer) if each[0] not in quoted), None))
        }
