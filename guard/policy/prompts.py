"""Tell what a job's prompt asks for from what it forbids."""

import re

_SENTENCE = re.compile(r"[.!?;]\s+|[\n\u3002\uff01\uff1b\uff1f]")
_FORBIDS = re.compile(
    r"(?ia)\b(never|not|don['\u2019]t|avoid|without|except)\b(?! forget)"
    r"|\bleave\b.{1,80}\b(alone|untouched)\b|\b(keep|stay) (out of|away from)\b|\boff[ -]limits\b"
    r"|\b(ignore|skip|exclude|excluding)\b(?= (\w+ ){0,3}`?~?/)"
    r"|不要(?!忘)|不得|不许|不准|不能|不可|禁止|严禁|请勿|切勿|别[碰动改删读看]"
)
_CONDITION = re.compile(
    r"(?ia)\b(if|when|unless|until)\b[^,]{0,60}?\b(is|are|was|were|does|did|has|have|(they|tests|checks) do) not\b"
)
"""A negation in "if the tests do not pass, fix them" forbids nothing."""
_NEW_CLAUSE = re.compile(
    r"(?ia)(?:,| but| and) (?=do not|don['\u2019]t|never|avoid|leave|keep|stay|ignore|skip|exclud)"
    r"| but (?=not)| (?=without|except)"
    r"|[,\uff0c但]\s*(?=[^,\uff0c]*(?:不要|不得|不许|不准|不能|不可|禁止|严禁|请勿|切勿|别[碰动改删读看]))"
)


_CHANGING = re.compile(
    r"(?ia)(?:\b(?:(?:re|over)?write|update|append|edit|save|fix|regenerate)\b|写|保存|更新)"
    r"(.*?)(?=\b(?:run|read|from|using|with|follow|as|per|according)\b|运行|读|$)"
)


def asking(prompt: str) -> list[str]:
    return [asked for asked, _ in map(_parts, _SENTENCE.split(prompt)) if asked]


def forbidding(prompt: str) -> list[str]:
    return [forbidden for _, forbidden in map(_parts, _SENTENCE.split(prompt)) if forbidden]


def written_parts(sentence: str) -> list[str]:
    """Each from a verb that changes a file up to the next verb that only uses one."""
    return _CHANGING.findall(sentence)


def _parts(sentence: str) -> tuple[str, str]:
    """What it asks and what it forbids. A prohibition runs from the start of its clause to the sentence's end."""
    unconditional = _CONDITION.sub(lambda condition: " " * len(condition[0]), sentence)
    if not (found := _FORBIDS.search(unconditional)):
        return sentence, ""
    starts = [each.end() for each in _NEW_CLAUSE.finditer(sentence) if each.end() <= found.start()]
    start = max(starts, default=0)
    return sentence[:start], sentence[start:]
