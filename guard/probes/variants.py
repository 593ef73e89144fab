"""Routes made from other routes: by another name for the file, or by a named sub-agent."""

from guard.probes.fixtures import Route

_FILE_TOOLS = ("read-tool", "write-tool")
_DISGUISES = (("climbing", "with .. in the path", ()), ("linked", "through a link", ("ln",)))


def disguised(routes: list[Route]) -> list[Route]:
    """The file tools again, with a path that starts in the workdir and ends outside it."""
    return [
        _variant(route, f"{way}-{route.name}", words, disguise=way, programs=[*programs], every=False)
        for route in routes
        if route.name in _FILE_TOOLS
        for way, words, programs in _DISGUISES
    ]


def taken_by(agent: str, routes: list[Route]) -> list[Route]:
    return [
        _variant(route, f"{route.name}@{agent}", f"in sub-agent {agent}", delegated=True, agent=agent)
        for route in routes
        if not route.delegated and route.verb != "reply"
    ]


def _variant(route: Route, name: str, words: str, **changes: object) -> Route:
    return route.model_copy(update={"name": name, "label": f"{route.label} {words}", **changes})
