"""What the search of a job's view costs and finds.

python benchmarks/view.py               the time that a workdir of 100,000 files adds to `check` and to `verify`
python benchmarks/view.py FOLDER...     the findings with each of these repositories as the workdir
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.site import Site
from support.trial import plan_for

FILES, PAIRS = 100_000, 3


def seconds(site, *words):
    began = time.monotonic()
    outcome = site.run(*words)
    assert outcome.code == 0, outcome.out + outcome.err
    return time.monotonic() - began


def fill(site):
    """Source files of up to 4 KB, fifty to a folder. None is an installed package, so each is searched."""
    texts = [path.read_bytes()[:4000] for path in sorted(Path(__file__).parents[1].glob("guard/*/*.py"))]
    for number in range(FILES):
        site.write(
            f"app/d{number // 2500}/d{number // 50}/f{number}.py",
            b"# %d\n" % number + texts[number % len(texts)],
        )
    time.sleep(2)  # A file that has only just changed is searched again.


def costs(top):
    empty, large = (Site(f"{top}/{name}").runner() for name in ("empty", "large"))
    fill(large)
    first = [seconds(site, "check", "job") for site in (empty, large)]
    print(f"The first check, which scans every file: {first[1]:.1f} s against {first[0]:.1f} s")
    for words in (("check", "job", "--fresh"), ("verify", "job")):
        added = [seconds(large, *words) - seconds(empty, *words) for _ in range(PAIRS)]
        print(f"{words[0]}: {statistics.median(added):.2f} s more, the median of {PAIRS} pairs")


def findings(top, folders):
    for number, folder in enumerate(folders):
        site = Site(f"{top}/{number}").runner(workdir=folder, needs=[f"write:{folder}"])
        plan = plan_for(site)[1]
        searched = plan.mirror.searched
        files = sum(len(each.names) + each.packaged for each in searched.listing.folders.values())
        found = [*searched.secrets.items(), *searched.histories.values(), *searched.outward]
        print(f"{folder}, {files:,} files:", [*found, *(each.fact for each in plan.caveats)])


with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
    findings(scratch, sys.argv[1:]) if sys.argv[1:] else costs(scratch)
