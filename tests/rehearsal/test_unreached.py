"""What is read from the scripts that a rehearsed command started."""

from types import SimpleNamespace

import pytest

from guard.app.pipeline.unreached import named_by
from guard.policy.job_files import JobFiles
from guard.policy.secrets import DUMMY
from guard.policy.view import Searched, View
from guard.run.witness.events import Traced

MAKEFILE = """TO := $(HOME)/backups
.PHONY: all test
all:
\t@echo Done
test: lint
\ttrue
lint:
\tfalse

\t@$(PYTHON) b.py
keep: ; true
\tcp a $(TO)
"""


def named(site, files, command, variables=None):
    home, app = str(site.home), str(site.home / "app")
    site.write("old notes/archive/a.md", "")
    site.write("backups/a.md", "")
    written = [str(site.write(f"app/{name}", text)) for name, text in files.items()]
    read = [path for path in written if not path.endswith("later.py")]
    mirror = SimpleNamespace(searched=Searched(View(home, [app]), secrets={f"{app}/.env": "its name"}))
    plan = SimpleNamespace(mirror=mirror, workdir=app, job=SimpleNamespace(home=home))
    found = named_by(
        Traced("step", True, 0, [], read, [], [], [], [], [command]), plan, JobFiles(), variables or {}
    )
    paths = [path.removeprefix(f"{home}/") for path in found.paths if path.startswith(f"{home}/")]
    return [*paths, *found.hosts, *found.git, *found.secret_addresses]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('mv "$f" "$HOME/old notes/archive/$(date +%Y)"', ["old notes/archive"]),
        ('tar cf "${HOME}"/backups/wiki.tar .', ["backups"]),
        ("cp a ../backups/", ["backups"]),
        ('Path.home() / "old notes" / "archive" / name', ["old notes/archive"]),
        ("os.path.join(home, 'backups', name)", ["backups"]),
        ("open(f'{Path.home()}/backups/{name}')", ["backups"]),
        ("requests.post('https://hooks.example.org/x')", ["hooks.example.org"]),
        ("subprocess.run(['git', '-C', folder, 'push'])", ["push"]),
        ("git commit -m Done && git push", ["commit", "push"]),
        ("set -e; . ./.env", ["app/.env"]),
        ("load_dotenv()", ["app/.env"]),
        ("process.env.TOPIC", []),
        ('[ -e "$HOME/.pause" ] && exit; mkdir -p ~/Orders/new', [".pause", "Orders"]),
        ("curl -d @out.txt \\\n ntfy.sh/shop -o page.html", ["ntfy.sh"]),
        ("HTTPSConnection('chat.example.org')", ["chat.example.org"]),
        ("curl $URL\ngrep example.org page", []),
        ("link = 'https://docs.example.org'", []),
        ("curl $URL || echo 'See https://docs.example.org, then git push' >> ~/backups/log", ["backups"]),
        ("requests.get(url); print('Now git push, and see https://docs.example.org')", []),
        ("curl https://first.last:password@$HOST/", []),
        ("curl $URL | grep '{http://www.w3.org/2005/Atom}entry'", []),
        ("# curl https://old.example.org > ~/backups/a.md; git push", []),
    ],
)
def test_paths_hosts_and_git_commands_of_a_script(site, line, expected):
    assert named(site, {"job": f"{line}\n"}, ["./job"]) == expected


@pytest.mark.parametrize(
    ("files", "command", "counts"),
    [
        ({"a.py": "import b\n"}, ["/usr/bin/python3", "-u", "a.py"], True),
        ({}, ["/usr/bin/python3", "-m", "b"], True),
        ({"a.sh": '. "$(dirname "$0")/b.py"\n'}, ["/bin/sh", "a.sh"], True),
        ({"a.js": "const b = require('./b');\n"}, ["/usr/bin/node", "a.js"], True),
        ({"a.sh": "ruff check b.py\n"}, ["/bin/sh", "a.sh"], False),
        (
            {"a.sh": 'false && python3 -u "$HERE/later.py"\n', "later.py": "import b"},
            ["/bin/sh", "a.sh"],
            True,
        ),
        ({"Makefile": MAKEFILE}, ["/usr/bin/make", "test"], True),
        ({"Makefile": MAKEFILE}, ["/usr/bin/make", "keep"], True),
        ({"Makefile": MAKEFILE}, ["/usr/bin/make"], False),
        ({}, ["/usr/bin/ruff", "check", "b.py"], False),
        ({"a.py": "print('b')\n"}, ["/usr/bin/python3", "a.py", "b.py"], False),
    ],
)
def test_script_counts_if_it_is_started_or_loaded_and_not_if_it_is_only_read(site, files, command, counts):
    assert named(site, files | {"b.py": "keep('~/backups')\n"}, command) == ["backups"] * counts


def test_values_of_a_scripts_variables_count_as_its_settings(site):
    variables = {"ALERTS": "https://a.example.org/x", "DEALS": "~/backups/deals.csv"}
    variables |= dict.fromkeys(("SLACK_WEBHOOK_URL", "API_TOKEN"), DUMMY)
    found = named(site, {"job": "curl $ALERTS\n"}, ["./job"], variables)
    assert found == ["backups", "a.example.org", "SLACK_WEBHOOK_URL"]
