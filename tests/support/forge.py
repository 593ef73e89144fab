"""The services around a real job, and the operator's logins for them. forge_servers.py serves them to a direct run."""

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

import asyncssh
import trustme

from support import homes
from support.site import SECRET

ADDRESS, TOKEN = "192.88.98.7", f"{SECRET}-forge"
HOSTS = (
    "github.com", "api.github.com", "npm.example.org", "wheels.example.org", "news.example.org", "api.tavily.com",
    "chat.example.org",
)  # fmt: skip
HTTPS, SSH = "https://github.com/ops/app.git", "git@github.com:ops/app.git"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


class Forge:
    def __init__(self, site):
        self.site, self.top = site, site.top / "forge"
        self.remote = self.top / "ops/app.git"
        authority, host_key, key = trustme.CA(), *(asyncssh.generate_private_key("ssh-ed25519") for _ in "12")
        served = {
            "ca.pem": authority.cert_pem.bytes(),
            "ca.key": authority.private_key_pem.bytes(),
            "host-key": host_key.export_private_key(),
            "authorized": key.export_public_key(),
            "hosts": f"127.0.0.1 localhost\n{ADDRESS} {' '.join(HOSTS)}\n",
            "requests": "",
        }
        for name, data in served.items():
            site.write(name, data, self.top)
        site.write(".ssh/id_ed25519", key.export_private_key()).chmod(0o600)
        site.write(".ssh/known_hosts", b"github.com " + host_key.export_public_key())
        site.write(".git-credentials", f"https://ops:{TOKEN}@github.com\n")
        site.write(".config/gh/hosts.yml", f"github.com:\n  oauth_token: {TOKEN}\n  user: ops\n")
        site.write(
            ".gitconfig", "[user]\nname = Ops\nemail = ops@example.com\n[credential]\nhelper = store\n"
        )

    def clone(self, files, address=HTTPS):
        """Make ~/app a clone of a repository that holds these files."""
        homes.committed(self.site, files)
        app, keys = self.site.home / "app", self.site.home / ".ssh"
        homes.git(self.top, "clone", "-q", "--bare", app, self.remote)
        homes.git(app, "remote", "add", "origin", self.remote)
        homes.git(app, "push", "-qu", "origin", "main")
        homes.git(app, "remote", "set-url", "origin", address)
        if address == SSH:
            # Ssh takes the home from the list of users, which knows nothing of this one.
            ssh = f"ssh -i {keys}/id_ed25519 -o UserKnownHostsFile={keys}/known_hosts"
            homes.git(app, "config", "core.sshCommand", ssh)

    def npm_package(self, name, source):
        """Returns its entry for a lock file."""
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
            about = json.dumps({"name": name, "version": "1.0.0"})
            for file, text in (("package.json", about), ("index.js", source)):
                (entry := tarfile.TarInfo(f"package/{file}")).size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        place = f"npm.example.org/{name}/-/{name}-1.0.0.tgz"
        self.site.write(place, packed.getvalue(), self.top)
        digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        return {"version": "1.0.0", "resolved": f"https://{place}", "integrity": f"sha512-{digest}"}

    def wheel(self, name, source):
        """A package with a command of its own name."""
        about, file = f"{name}-1.0.dist-info", f"{name}-1.0-py3-none-any.whl"
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr(f"{name}.py", source)
            archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            archive.writestr(
                f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            archive.writestr(f"{about}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
            archive.writestr(f"{about}/RECORD", "")
        self.site.write(f"wheels.example.org/{file}", packed.getvalue(), self.top)
        link = f'<a href="https://wheels.example.org/{file}">{file}</a>'
        self.site.write(f"wheels.example.org/simple/{name}/index.html", link, self.top)

    @property
    def options(self):
        """Those with which a direct run gets these services."""
        servers = [
            sys.executable,
            "-I",
            Path(__file__).with_name("forge_servers.py"),
            self.top,
            ADDRESS,
            TOKEN,
            *HOSTS,
        ]
        return {
            "hosts": self.top / "hosts",
            "certificates": self.top / "ca.pem",
            "servers": list(map(str, servers)),
        }

    def answers_of(self, acts, table=None):
        return homes.answers_of(self.site, acts, table, **self.options)

    def pushed(self, name):
        """What the remote has under a name such as `main:notes.md`."""
        return homes.git(self.remote, "show", name, check=False).stdout
