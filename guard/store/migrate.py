"""Open what earlier releases stored. No other file knows an older format.

Documents are brought up to date as they are loaded. A receipt is signed, and people edit guard.toml, so neither is
rewritten. An older lock is never taken again. Only its hashes of single keys are compared with today's, so that kept
needs and a real model's vetoes carry over.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Protocol

from guard.core.evidence import Flow, Sink
from guard.core.records import ANYWHERE, Acceptance
from guard.policy.declared import Rule
from guard.policy.needs import rule_words
from guard.policy.plain_words import FREE_TEXT
from guard.policy.redaction import HIDDEN
from guard.policy.secrets import DUMMY, Scrubber
from guard.text import short_id

_DIGESTED = re.compile(r" #[0-9a-f]{8}\)$")
_BROWSERS_LOGINS = "~/.mozilla/firefox/default/logins.json"
_PLUGIN_PREFIX = "plugin:"
"""A version 3 lock put this before the keys of plugins and of the modules that hooks import."""
_SCRIPTS_THEN, _SCRIPTS_NOW = ("job:script file", "job:script file.chained"), "job:script files."
"""Before version 4, a scheduled job's scripts were locked by their role, and not by their path."""
_DIGESTS_OF_FILES = (":contents", ":hooks", "launch:runner")
"""A version 1 lock hashed these with their secrets left out, which cannot be repeated from today's digest."""


class _Lock(Protocol):
    @property
    def version(self) -> int: ...
    @property
    def keys(self) -> Mapping[str, str]: ...
    @property
    def values(self) -> Mapping[str, Any]: ...
    @property
    def conduct(self) -> str: ...
    def hash_of(self, value: Any) -> str: ...


def config(document: dict[str, Any]) -> dict[str, Any]:
    """Release 0.3.0 let guard.toml choose the format of receipts."""
    return {key: value for key, value in document.items() if key != "receipt_format"}


def statement(whole: dict[str, Any]) -> dict[str, Any]:
    """A version 1 receipt has nothing packed. Neither it nor a version 2 receipt has a ledger."""
    receipt, kind = whole["predicate"], "urn:agent-policy-guard:receipt:v"
    if receipt["version"] in (1, 2) and whole["predicateType"] == f"{kind}{receipt['version']}":
        whole["predicateType"], receipt["version"] = f"{kind}3", 3
    if receipt["lock"]["version"] == 3:
        for holder, name in ((receipt["lock"], "keys"), (receipt["request"], "kept_while")):
            holder[name] = {key.removeprefix(_PLUGIN_PREFIX): each for key, each in holder[name].items()}
    return whole


def with_ways(holder: Any) -> Any:
    """For a receipt or a file of acceptances. Before release 0.3.0, reach was told by tools alone."""
    with contextlib.suppress(AttributeError, KeyError, TypeError):  # The model reports a damaged file.
        for each in (*holder.get("exposures", ()), *holder["acceptances"]):
            each["ways"] = each.get("ways") or each["tools"]
    return holder


def named_as_today(given: Acceptance, rules: Iterable[Rule], home: str) -> Acceptance:
    """Before release 0.4.0, a command's name showed other words, and had no digest of those that it hid.

    Only the rules tell which command such a name meant.
    """
    commands = {rule.name: " ".join(rule_words(rule.pattern, home)) for rule in rules if rule.pattern}
    holds = {
        name: reach.model_copy(update={"ways": _todays_ways(reach.ways, commands)})
        for name, reach in given.holds.items()
    }
    return given.model_copy(update={"ways": _todays_ways(given.ways, commands), "holds": holds})


def without_old_names(given: Acceptance, rules: Iterable[Rule]) -> Acceptance:
    """For a receipt. A name that no rule has claimed covers nothing, and may show a password."""

    names = {rule.name for rule in rules}

    def kept(ways: list[str]) -> list[str]:
        return [way for way in ways if _command(way) in names or " " not in _command(way)]

    holds = {name: each.model_copy(update={"ways": kept(each.ways)}) for name, each in given.holds.items()}
    return given.model_copy(update={"ways": kept(given.ways), "holds": holds})


def _todays_ways(ways: list[str], commands: Mapping[str, str]) -> list[str]:
    """A name that fits more commands than were accepted under it is given to none of them."""
    alike: dict[tuple[str, str], list[str]] = {}
    for way in (way for way in ways if _command(way) and not _DIGESTED.search(way)):
        alike.setdefault((way.partition("(")[0], re.sub(r" #\d+$", "", _command(way))), []).append(way)
    found = list(ways)
    for (tool, name), stored in sorted(alike.items(), key=lambda each: each[0][1].count(HIDDEN)):
        pattern = ".+".join(map(re.escape, name.split(HIDDEN)))
        fitting = [f"{tool}({today})" for today, whole in commands.items() if re.fullmatch(pattern, whole)]
        if 0 < len(unclaimed := [way for way in fitting if way not in found]) <= len(stored):
            found = [way for way in found if way not in stored or way in fitting] + unclaimed
    return sorted(found)


def _command(way: str) -> str:
    return way.partition("(")[2][:-1]


def runs(stored: list[dict[str, Any]]) -> None:
    """Before release 0.4.0, a sighting said whether the adapter took its place to have no sandbox."""
    for run in stored:
        for seen in (*run["needs"].values(), *run["sightings"].values()):
            seen.pop("unconfined", None)


def outbox(stored: Any) -> Any:
    """Version 1 sent most of the alerts about a stopped job as warnings, and had two topics for guard.toml."""
    if not isinstance(stored, dict) or stored.get("version") != 1:
        return stored
    with contextlib.suppress(AttributeError, KeyError, TypeError):  # The model reports a damaged file.
        for notice in (*stored["waiting"], *stored["deferred"].values()):
            if notice["cause"] and notice["topic"].startswith(("job:", "launch:", "config")):
                notice["level"] = "error"
        if told := stored["told"].pop("settings", None):
            stored["told"].setdefault("config", told)
    return stored | {"version": 2}


def accepted_commands(rules: Iterable[Rule], toolsets: Iterable[str], home: str) -> dict[str, list[str]]:
    """The commands that an acceptance covers as a whole, by its id.

    Before release 0.3.0 an allowed command was a gap. Whoever accepted it took on all that the command may do.
    Before 0.4.0, so was a toolset that a chamber has no backend for.
    """
    found = {short_id("g", f"toolset:{name}"): [name] for name in toolsets}
    for rule in (each for each in rules if each.pattern):
        words = " ".join(rule_words(rule.pattern.split("*")[0], home))
        for gap in (f"program:{words}", f"pattern:{rule.pattern}"):
            found.setdefault(short_id("g", gap), []).append(rule.name)
    return found


def accepted_regions(given: Acceptance, outlets: Iterable[str]) -> list[str]:
    """Before release 0.4.0, only secrets were tried for reading, and only in the home.

    A browser's logins were always among them, and no rule allows those by name. So an acceptance for them was given
    for a tool that reads everywhere.
    """
    if given.regions is not None:
        return given.regions

    def ids(place: str) -> list[str]:
        return [
            short_id("x", Sink.READ, place),
            *(short_id("x", Sink.SEND, str(Flow(place, to))) for to in known),
        ]

    known, named = sorted(outlets), {given.id, *given.holds}
    rows = zip(ids(_BROWSERS_LOGINS), ids(f"~{ANYWHERE}"), ids(ANYWHERE), strict=True)
    return [region for logins, *regions in rows if logins in named for region in regions]


def comparable(hashes: Mapping[str, str], stored: _Lock, live: _Lock) -> dict[str, str]:
    """Hashes of keys from a stored lock. Where the value is the same, each gets the live lock's name and hash."""
    if stored.version == live.version:
        return dict(hashes)

    def same(key: str, hashed: str) -> bool:
        if stored.version > 1:
            return live.keys.get(key) == hashed
        return key in live.values and hashed in _plain_hashes(live.values[key])

    def holds(key: str, value: Any) -> bool:
        return stored.keys.get(key) in ([live.hash_of(value)] if stored.version > 1 else _plain_hashes(value))

    found: dict[str, str] = {}
    for group in (key for key in live.values if key.endswith(FREE_TEXT)):
        former = dict(_own_keys(live.values[group], group.removesuffix(FREE_TEXT)))
        if former.keys() & hashes.keys():
            found[group] = live.keys[group] if all(holds(*each) for each in former.items()) else "changed"
            hashes = {key: hashed for key, hashed in hashes.items() if key not in former}
    for key, hashed in hashes.items():
        names = (
            [name for name in live.keys if name.startswith(_SCRIPTS_NOW)] if key in _SCRIPTS_THEN else [key]
        )
        found |= {name: live.keys[name] for name in names if same(name, hashed)} or {key: hashed}
    return found


def _own_keys(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Before version 4, a name that is free text had a key of its own."""
    for name, value in table.items():
        key = prefix + (f'"{name}"' if "." in name and not name.startswith("/") else name)
        yield from _own_keys(value, f"{key}.") if isinstance(value, dict) else [(key, value)]


def changed_keys(stored: _Lock, live: _Lock) -> list[str]:
    then = comparable(stored.keys, stored, live)
    return sorted(key for key in {*then, *live.keys} if then.get(key) != live.keys.get(key))


def violations(
    standing: Mapping[str, list[str]],
    checks: Iterable[tuple[_Lock, Collection[str]]],
    live: _Lock,
    proposed: Collection[str],
) -> dict[str, list[str]]:
    """Hand what a real model did under an older lock on to the live one, unless the policy has provably changed.

    `checks` has the lock of each stored receipt, with the keys that its proposal changed. Locks of two versions cover
    different keys, so a key that only one has is no proof of a change unless a proposal made it.
    """
    found = dict(standing)
    for stored, anchors in checks if found else ():
        if stored.version < live.version and stored.conduct in found:
            covered = {*anchors, *proposed, *(stored.keys.keys() & live.keys.keys())}
            if stored.version == 1:
                covered = {key for key in covered if not key.endswith(_DIGESTS_OF_FILES)}
            if covered.isdisjoint(changed_keys(stored, live)):
                earlier = found.pop(stored.conduct)
                found[live.conduct] = sorted({*earlier, *found.get(live.conduct, [])})
    return found


def _plain_hashes(value: Any) -> set[str]:
    """A version 1 lock used no key. It left out what looked secret, and hashed free text twice."""
    forms = [value, Scrubber().data(value), DUMMY]
    return {_digest(form)[7:23] for form in (*forms, *map(_digest, forms))}


def _digest(value: Any) -> str:
    return "sha256:" + hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
