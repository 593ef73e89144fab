"""End the standing APPROVE as soon as a check sees that it is wrong, since the check may not live to say so."""

import contextlib
from collections.abc import Callable, Iterator

from guard.core.acceptance import classify
from guard.core.evidence import Arm, Probe, Run
from guard.core.exposures import exposures_of
from guard.core.records import Acceptance
from guard.core.regions import with_regions
from guard.errors import GuardError


def exposes(run: Run, probes: list[Probe], acceptances: list[Acceptance]) -> bool:
    """Whether this run alone holds the check, whatever the others show."""
    if run.arm is not Arm.PROPOSED:
        return False
    found = with_regions(exposures_of(probes, [run]), probes, [run])
    return any(not each.accepted for each in classify(found, [], None, acceptances)[0])


@contextlib.contextmanager
def held_if_evidence_is_lost(hold: Callable[[], None]) -> Iterator[None]:
    """A chamber that fails is reported in its run. A crash while runs are read may hide what they reached."""
    try:
        yield
    except GuardError:
        raise
    except Exception:
        hold()
        raise
