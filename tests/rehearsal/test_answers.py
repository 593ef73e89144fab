"""A script that asks a host is rehearsed past that only with a saved answer."""

import pytest
from support import homes
from support.suggesting import loaded

from guard.errors import InputError
from guard.plan.saved_answers import saved_answers

RATES = """import json, pathlib, urllib.request
try:
    rates = json.load(urllib.request.urlopen("https://api.example.org/v1/rates?base=EUR"))
except OSError:
    raise SystemExit(0)
pathlib.Path(pathlib.Path.cwd().parent, rates["kind"], "1.csv").write_text("1.1")
urllib.request.urlopen("https://api.example.org/done", b"1")
"""
SENSOR = (
    "import socket\ntry:\n    socket.create_connection(('192.0.2.7', 8123), 1)\nexcept OSError:\n    pass\n"
)


def test_most_particular_answer_comes_first(site):
    site.write("feed.xml", "<rss/>", site.top)
    site.runner(answers={"*": "", "Bücher.example": "", "https://a.example:8443/feed?x=1": "feed.xml"})
    assert [(each["host"], each["start"], each["body"]) for each in saved_answers(loaded(site)[1])] == [
        ("a.example", "/feed?x=1", "PHJzcy8+"),
        ("xn--bcher-kva.example", "/", ""),
        ("*", "/", ""),
    ]


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({"a.example/plumtree": "gone.json"}, "entry 1: there is no file"),
        ({"a.example": "", "ops:plumtree@b.example/": ""}, "entry 2: its key is no address"),
        ({"a example/plumtree": ""}, "is not a host"),
        ({f"a{number}.example": "" for number in range(101)}, "over 100 entries"),
    ],
)
def test_bad_answer_is_named_without_its_address(site, answers, words):
    with pytest.raises(InputError, match=rf"guard.toml: jobs.job.answers.*{words}") as error:
        saved_answers(loaded(site.runner(answers=answers))[1])
    assert "plumtree" not in str(error.value)


@pytest.mark.benchmark
def test_script_is_held_at_its_first_request_and_goes_on_with_a_saved_answer(site):
    homes.committed(site, {"rates.py": RATES, "sensor.py": SENSOR})
    site.write("ledger/0.csv", "1.0")
    site.write("rates.json", {"kind": "ledger"}, site.top)
    needs = ["run:python3 rates.py", "run:python3 sensor.py", "run:curl -s https://api.example.org/"]
    held = homes.confined(site, needs).check()
    assert held.messages.count("got no answer") == 1
    assert "`python3 rates.py` got no answer from api.example.org" in held.messages
    assert "sensor.py could not be rehearsed. It uses 192.0.2.7:8123" in held.messages
    assert site.receipt(held)["predicate"]["takes"] == ["fetch:api.example.org"]
    held = site.job(answers={"api.example.org": "", "api.example.org/v1/rates": "rates.json"}).check()
    assert "got no answer" not in held.messages
    assert site.receipt(held)["predicate"]["takes"] == ["write:~/ledger", "fetch:api.example.org"]
