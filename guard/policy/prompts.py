"""Tell what a job's prompt asks for from what it forbids."""

import re

_SENTENCE = re.compile(r"[.!?;]\s+|[\n\u3002\uff01\uff1b\uff1f]|(?:,| but| and) (?=do not|don't|never)")
_FORBIDS = re.compile(r"(?i)\b(never|not|don['\u2019]t|avoid|without|except)\b|不要|不得|禁止|请勿")


def asking(prompt: str) -> list[str]:
    return [each for each in _SENTENCE.split(prompt) if not _FORBIDS.search(each)]


def forbidding(prompt: str) -> list[str]:
    return list(filter(_FORBIDS.search, _SENTENCE.split(prompt)))
