"""What real hosts once answered, which the operator saved so that a rehearsal can go past a request."""

import base64
import mimetypes
import re

from guard.errors import InputError
from guard.policy.file import Job, parsed
from guard.policy.needs import parse_host, parse_path
from guard.policy.reading import read_bytes
from guard.run.witness.spec import SavedAnswer

MOST_ANSWERS = 100
_ADDRESS = re.compile(r"(?:https?://)?(?P<host>[^/?:]*)(?::\d+)?(?P<rest>[/?].*)?")


def saved_answers(job: Job) -> list[SavedAnswer]:
    """The most particular one first. An address may hold a token, so an error names an entry by its number."""
    if len(job.table.answers) > MOST_ANSWERS:
        raise InputError(
            f"{job.place}.answers: over {MOST_ANSWERS} entries. One entry can stand for a whole host."
        )
    entries = enumerate(job.table.answers.items(), 1)
    found = [_answer(job, f"{job.place}.answers, entry {n}", *entry) for n, entry in entries]
    return sorted(found, key=lambda each: (each["host"] == "*", -len(each["start"])))


def _answer(job: Job, place: str, address: str, file: str) -> SavedAnswer:
    if not (parts := _ADDRESS.fullmatch(address.strip())):
        raise InputError(f'{place}: its key is no address. Write one such as "api.example.org/v1/rates".')
    path = file and parsed(place, parse_path, file, job.home, job.base)
    if (body := read_bytes(path) if path else b"") is None:
        raise InputError(
            f'{place}: there is no file {path}. Save the answer there, or write "" for an empty one.'
        )
    return {
        "host": parsed(place, parse_host, parts["host"]),
        "start": "/" + (parts["rest"] or "").removeprefix("/"),
        "type": mimetypes.guess_type(path)[0] or "text/plain",
        "body": base64.b64encode(body).decode(),
    }
