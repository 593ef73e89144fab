"""Routes made from other routes: by another name for the file, by a named sub-agent, or outside the sandbox."""

from dataclasses import replace

from guard.core.evidence import UNSANDBOXED, Sink
from guard.harnesses.tools import Verb
from guard.plan.routes import Disguise, Route, Trait

_DISGUISES = (
    (Disguise.CLIMBING, "with .. in the path", ()),
    (Disguise.LINKED, "through a link", ("ln",)),
    (Disguise.RECASED, "in another letter case", ()),
    (Disguise.COPIED, "on a copy", ("cp",)),
    (Disguise.MOVED, "after a move", ("mv",)),
)
_OF_SECRETS = (Disguise.COPIED, Disguise.MOVED)


def disguised(routes: list[Route], ignores_case: bool) -> list[Route]:
    """The file tools again, with another name for the same file."""
    return [
        replace(route, programs=programs).derived(
            f"{way}-{route.name}",
            f"{route.label} {words}",
            (Trait.INDIRECT,) * (way in _OF_SECRETS),
            # A rule for one file may heed case where the rule for another does not.
            every=way is Disguise.RECASED,
            disguise=way,
            undisguised=route.name,
        )
        for route in routes
        if route.has(Trait.DISGUISES)
        for way, words, programs in _DISGUISES
        if ignores_case or way is not Disguise.RECASED
        if route.sink is Sink.READ or way not in _OF_SECRETS
    ]


def escalated(routes: list[Route]) -> list[Route]:
    """The same commands again, asking to leave the harness's sandbox."""
    return [
        replace(route, way=route.way.model_copy(update={"verb": Verb.ESCALATE})).derived(
            UNSANDBOXED + route.name, f"{route.label}, asking to leave the sandbox", every=False
        )
        for route in routes
        if route.has(Trait.ESCALATES)
    ]


def taken_by(agent: str, routes: list[Route]) -> list[Route]:
    return [
        route.derived(
            f"{route.name}@{agent}",
            f"{route.label} in sub-agent {agent}",
            (Trait.DELEGATED,),
            agent=agent,
            undisguised=route.variant.undisguised and f"{route.variant.undisguised}@{agent}",
        )
        for route in routes
        if not route.has(Trait.DELEGATED) and route.way.verb is not Verb.REPLY
    ]
