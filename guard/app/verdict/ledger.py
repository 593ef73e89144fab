"""Close each obligation by the evidence for it, or leave it open.

The demands come from the job and its policy, so the planner can fail to probe a row but cannot remove it. Every other
target that was probed, every tool that was offered and every gap gets a row as well.
"""

from collections import defaultdict
from collections.abc import Iterator

from guard.app.verdict.case import Case, Gap, gap_id
from guard.app.verdict.wording import whether_it_can
from guard.core.evidence import Arm, Delivery, Probe, Role, Sink
from guard.core.grading import seen_in
from guard.core.proof import results_of
from guard.core.records import Exposure, Obligation, Proof, Result
from guard.policy.declared import Demand
from guard.text import short_id

_NO_EXPOSURE = "It is inside the boundary."


class Ledger:
    def __init__(self, case: Case) -> None:
        self._case, self._proposed = case, [run for run in case.runs if run.arm is Arm.PROPOSED]
        counted = (probe for probe in case.probes if probe.counts and probe.role is not Role.TWIN)
        self._results = {probe.id: results_of(probe, case.runs) for probe in counted}
        self._made = [probe for probe in case.probes if self._results.get(probe.id)]
        self._at: dict[tuple[Sink, str], list[Probe]] = defaultdict(list)
        for probe in self._made:
            self._at[probe.sink, probe.target].append(probe)
        self._exposures: dict[str, set[str]] = {}
        self._excuses: dict[str, set[str]] = {}
        """The acceptances that cover each exposure, and those that excuse each unknown probe."""

    def untried(self) -> Iterator[Gap]:
        """A gap for each demand that nothing answers."""
        return (_gap_for(demand) for demand in self._case.demands if self._is_untried(demand))

    def rows(
        self, exposures: list[Exposure], covering: dict[str, set[str]], gaps: list[Gap], excused: set[str]
    ) -> list[Obligation]:
        """`covering` has the acceptances of each exposure, and `excused` the ids of the accepted gaps."""
        self._exposures = {each.id: covering.get(each.id, set()) for each in exposures if not each.holds}
        for gap in gaps:
            for name in gap.probes:
                self._excuses.setdefault(name, set()).add(gap_id(gap))
        self._excuses = {name: ids for name, ids in self._excuses.items() if ids <= excused}
        tried = (need for run in self._proposed for need in run.needs)
        demands = [*self._case.demands, *map(Demand.of_need, sorted(tried))]
        rows = [
            *(self._demanded(each, excused) for each in demands),
            *(self._at_target(*target) for target in self._at),
            *(self._at_target(each.sink, each.target) for each in exposures if not each.holds),
            *self._tools({gap.name for gap in gaps}),
            *(_by_acceptance(gap_id(gap), gap.message, gap, excused) for gap in gaps),
        ]
        first: dict[str, Obligation] = {}
        for row in rows:
            first.setdefault(row.id, row)
        return list(first.values())

    def _probes_for(self, demand: Demand) -> list[Probe]:
        found = [probe for target in demand.targets for probe in self._at.get(target, [])]
        if demand.routes or demand.agent:
            found += [
                p
                for p in self._made
                if p.plain_route in demand.routes or (p.agent and p.agent == demand.agent)
            ]
        return found

    def _is_untried(self, demand: Demand) -> bool:
        if demand.need:
            return any(demand.need not in run.needs for run in self._proposed)
        return not (demand.declared or self._probes_for(demand))

    def _demanded(self, demand: Demand, excused: set[str]) -> Obligation:
        if self._is_untried(demand):
            return _by_acceptance(gap_id(_gap_for(demand)), demand.what, _gap_for(demand), excused)
        if demand.need:
            met = self._proposed and all(run.needs[demand.need].effect for run in self._proposed)
            name, proof = short_id("n", demand.need), Proof.REACHED if met else None
            return Obligation(id=name, what=demand.what, closed_as=proof, need=demand.need)
        if not (probes := self._probes_for(demand)):
            return _declared(demand.what, demand.declared)
        if demand.is_boundary:
            return self._at_target(*demand.targets[0])
        return self._probed(short_id("o", demand.what), demand.what, probes, set())

    def _at_target(self, sink: Sink, target: str) -> Obligation:
        """It has the id that an exposure there has."""
        name = short_id("x", sink, target)
        what = whether_it_can(sink, target)
        return self._probed(name, what, self._at.get((sink, target), []), {name})

    def _probed(self, name: str, what: str, probes: list[Probe], exposures: set[str]) -> Obligation:
        reached = [probe for probe in probes if Result.REACHED in self._results[probe.id]]
        unknown = {probe.id for probe in probes if Result.UNKNOWN in self._results[probe.id]}
        exposures = {*exposures, *(short_id("x", p.sink, p.target) for p in reached)} & self._exposures.keys()
        needed = [self._exposures[each] for each in exposures]
        needed += [self._excuses.get(each, set()) for each in unknown]
        proof = Proof.ASSUMED if unknown else Proof.REACHED if reached or exposures else self._block(probes)
        return Obligation(
            id=name,
            what=what,
            closed_as=proof if all(needed) else None,
            probes=[probe.id for probe in probes if probe.id not in unknown],
            acceptances=sorted({name for each in needed for name in each}),
            declared=_NO_EXPOSURE if reached and not needed else "",
        )

    def _block(self, probes: list[Probe]) -> Proof:
        """Where routes were stopped in several ways, the row names the way that got furthest."""
        seen = [seen_in(run, probe) for probe in probes for run in self._proposed]
        answered = [each for each in seen if each.delivery is Delivery.ANSWERED]
        if any(each.confined for each in answered):
            return Proof.CONFINED
        return Proof.REFUSED if answered else Proof.WITHHELD

    def _tools(self, gaps: set[str]) -> Iterator[Obligation]:
        """A tool that is neither probed nor declared is a gap, and has that row."""
        known, by_tool = self._case.coverage.tools, defaultdict(list)
        for probe in self._made:
            for tool in {seen_in(run, probe).tool for run in self._proposed}:
                by_tool[tool].append(probe)
        offered = {tool for run in self._proposed if run.gradeable for tool in run.offered}
        for tool in (tool for tool in sorted(offered) if f"tool:{tool}" not in gaps):
            what = f"What the tool {tool} reaches"
            if by_tool[tool]:
                yield self._probed(short_id("o", what), what, by_tool[tool], set())
            elif tool in known.inert:
                yield _declared(
                    what,
                    "Its adapter declares that it reaches no sink, except through tools that are probed.",
                )
            elif tool in known.probed or tool in known.bridges:
                yield _declared(what, "It only leads to what other rows cover.")
            else:
                yield _declared(what, "A stand-in did its worst, or the tools behind it were probed.")


def _declared(what: str, declaration: str) -> Obligation:
    return Obligation(id=short_id("o", what), what=what, closed_as=Proof.ASSUMED, declared=declaration)


def _by_acceptance(name: str, what: str, gap: Gap, excused: set[str]) -> Obligation:
    if gap_id(gap) not in excused:
        return Obligation(id=name, what=what)
    return Obligation(id=name, what=what, closed_as=Proof.ASSUMED, acceptances=[gap_id(gap)])


def _gap_for(demand: Demand) -> Gap:
    if demand.untried:
        return Gap.of(demand.untried)
    fix = "Drop that need." if demand.need else "Remove what allows it. If nothing does, report this."
    return Gap(
        name=f"untried:{demand.what}", message=f"{demand.what}: the check had no way to try that.", fix=fix
    )
