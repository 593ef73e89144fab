"""A running `guard watch`, and jobs that give a real HOLD without starting a harness."""

import contextlib
import itertools

from support.site import finish

_LOGS = itertools.count()


class Watcher:
    def __init__(self, site):
        self._log = site.top / f"watch-{next(_LOGS)}.log"
        with self._log.open("w") as log:
            self.process = site.start("watch", stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=120)
        assert "Traceback" not in self.log
        return self.process.returncode


@contextlib.contextmanager
def watching(site):
    watcher = Watcher(site)
    try:
        yield watcher
    finally:
        if watcher.process.poll() is None:
            watcher.stop()
        print(watcher.log)


def configure(site, **keys):
    """Change top-level keys of guard.toml in one step, as a watcher may be reading it."""
    site.settings.update(keys)
    site.write("guard.new.toml", site.settings, site.top).replace(site.top / "guard.toml")
    return site


def held(site, name="job", **entry):
    """A script-only job with no script: its check is real, and takes under a second."""
    site.hermes(entry={"no_agent": True, "script": "backup.sh"} | entry, program="/nonexistent/hermes")
    site.settings["jobs"] = {name: site.settings["jobs"]["job"] | {"id": "a1b2c3"}}
    return configure(site, poll="1s", schedule="0 0 29 2 *")


def receipts(site, job="job"):
    return sorted(path.name for path in (site.top / "receipts" / job).glob("*.json"))


def gate(site, *command, job="job", **options):
    """The command stands for the job, so the gate is told not to insist on the harness."""
    return finish(site.start("gate", job, "--no-strict", "--", *command, **options))
