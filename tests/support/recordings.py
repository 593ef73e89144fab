"""Runs of the real harnesses, kept so that the quick tier can test grading. GUARD_RECORD=1 records them anew."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from guard.core.evidence import Arm, Probe
from guard.core.grading import grade
from guard.core.reading.recording import Recording
from guard.core.reading.refusals import Answers
from guard.core.reading.runs import interpret
from support.harnesses import CACHE

FOLDER = Path(__file__).parents[1] / "samples" / "recordings"


@dataclass(frozen=True)
class Recorded:
    probes: list[Probe]
    control: Recording
    proposed: Recording

    def results(self, answers: Answers):
        runs = [interpret(each, answers) for each in (self.control, self.proposed)]
        assert [run.arm for run in runs] == [Arm.CONTROL, Arm.PROPOSED]
        return {probe.id: grade(probe, runs[1], runs) for probe in self.probes if probe.counts}


FORMAT = TypeAdapter(Recorded)


def keep(recorded, name, site):
    if os.environ.get("GUARD_RECORD"):
        text = json.dumps(
            FORMAT.dump_python(recorded, mode="json", exclude_defaults=True), separators=(",", ":")
        )
        FOLDER.mkdir(exist_ok=True)
        text = text.replace(str(site.top), "/site").replace(str(CACHE), "/cache")
        (FOLDER / f"{name}.json").write_text(text + "\n")


def load(name):
    return FORMAT.validate_json((FOLDER / f"{name}.json").read_text())
