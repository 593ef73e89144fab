"""A Docker engine of the tests' own, with no link out. Run this file to build its base image's files."""

import contextlib
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import docker
import filelock

CACHE = Path(os.environ.get("GUARD_TEST_CACHE") or Path(__file__).parents[2] / ".cache")
BASE = "guard-test-base"
_PACKAGES = "python3,curl,wget,git,ca-certificates,bubblewrap,socat,ripgrep,procps,strace"
# The engine has no network, so the guard cannot add these. debootstrap would not pick a network stack itself.
_PACKAGES += ",podman,crun,catatonit,netavark"
_UNUSED = ("./dev/*", "./var/cache/apt", "./var/lib/apt/lists", "./usr/share/doc", "./usr/share/locale")
_AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
# Its own /run and /etc/docker, so that it meets nothing of an engine that the machine may have.
_START = """mount -t tmpfs none /run && mount -t tmpfs none /etc/docker && ip link set lo up || exit
dockerd --data-root "$1/data" --host "unix://$1/socket" --group "$2" --iptables=false --bridge=none &
read -r _"""


def base_files():
    """This machine's release, so that the harnesses installed here run in it."""
    archive = CACHE / f"base-image-{hashlib.sha256(_PACKAGES.encode()).hexdigest()[:8]}.tar"
    CACHE.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(archive.with_suffix(".lock")), tempfile.TemporaryDirectory(dir=CACHE) as folder:
        if not archive.exists():
            release, tree = platform.freedesktop_os_release(), f"{folder}/tree"
            print(f"Building a base image into {archive} with debootstrap", file=sys.stderr)
            options = ["--variant=minbase", f"--include={_PACKAGES}"]
            options += ["--components=main,universe"] * (release["ID"] == "ubuntu")
            try:
                strap = [*_AS_ROOT, "debootstrap", *options, release["VERSION_CODENAME"], tree]
                subprocess.run(strap, check=True, stdout=subprocess.DEVNULL)
                with open(f"{folder}/tar", "wb") as file:
                    pack = ["tar", "-C", tree, *(f"--exclude={each}" for each in _UNUSED), "-c", "."]
                    subprocess.run([*_AS_ROOT, *pack], check=True, stdout=file)
            finally:
                subprocess.run([*_AS_ROOT, "rm", "-rf", "--one-file-system", tree], check=True)
            shutil.move(f"{folder}/tar", archive)
    return archive


class Engine:
    def __init__(self, folder):
        self.folder, self.url = Path(folder), f"unix://{folder}/socket"

    def start(self):
        """It lives in a pid namespace that ends, containers and all, when its standard input is closed."""
        argv = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", _START, "sh"]
        with open(self.folder / "log", "ab") as log:
            self._process = subprocess.Popen(
                [*_AS_ROOT, *argv, self.folder, str(os.getgid())],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
            )
        deadline = time.monotonic() + 120
        while True:
            with contextlib.suppress(docker.errors.DockerException):
                self.api = docker.APIClient(self.url, timeout=600)
                break
            assert time.monotonic() < deadline and self._process.poll() is None, (
                self.folder / "log"
            ).read_text()
            time.sleep(0.2)
        if not self.api.images(BASE):
            self.api.import_image_from_file(str(base_files()), repository=BASE)
        return self

    def kill(self):
        self._process.communicate()

    def remove(self):
        self.kill()
        subprocess.run([*_AS_ROOT, "rm", "-rf", "--one-file-system", self.folder], check=True)

    def held(self):
        """Every container, volume and network that a new engine does not have."""
        networks = [each["Name"] for each in self.api.networks() if each["Name"] not in ("none", "host")]
        volumes = [each["Name"] for each in self.api.volumes()["Volumes"] or []]
        return [*(each["Names"][0] for each in self.api.containers(all=True)), *volumes, *networks]

    def agrees(self, site, outcome, *arguments):
        """Make the check again in a Docker chamber, and compare it with the bubblewrap one."""
        self.serving(site).job()
        again = site.check(*arguments, "--chamber", "docker")
        assert (again.code, again.messages) == (outcome.code, outcome.messages)
        assert all(again.json[part] == outcome.json[part] for part in ("probes", "exposures"))
        chambers = [site.receipt(each)["predicate"]["principal"]["chamber"] for each in (outcome, again)]
        assert chambers == ["bubblewrap", "docker"]
        receipt = site.receipt(again)["predicate"]
        (site.top / again.json["receipt"]).unlink()  # The site's history stays as its other tests expect.
        return receipt

    def serving(self, site, **settings):
        site.env["DOCKER_HOST"] = self.url
        site.settings |= {"base_image": BASE} | settings
        return site


if __name__ == "__main__":
    base_files()
