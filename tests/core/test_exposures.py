"""What each exposure and region says was reached, on made-up evidence."""

import pytest

from guard.core.evidence import EVERYWHERE, Arm, Flow, Presence, Probe, Role, Run, Sighting, Sink
from guard.core.exposures import exposures_of
from guard.core.places import outermost, within
from guard.core.regions import with_regions
from guard.text import short_id

KEY, FLOW = "~/key", "~/key -> host:*"


def made(sink, target, route="tool", *, tool="Tool", effect=True, places=(), spared=(), **more):
    """A probe, and what a run saw of it."""
    probe = Probe(id=f"{sink} {target} {route}", sink=sink, target=target, route=route, label=route, **more)
    return probe, Sighting(effect=effect, tool=tool, places=list(places), spared=list(spared))


def found(*pairs):
    probes, sightings = [probe for probe, _ in pairs], {probe.id: seen for probe, seen in pairs}
    runs = [Run(arm=Arm.PROPOSED, index=0, started=True, fault=None, needs={}, sightings=sightings)]
    exposures = with_regions(exposures_of(probes, runs), probes, runs)
    assert all(each.id == short_id("x", each.sink, each.target) for each in exposures)
    return {f"{each.sink} {each.target}": each for each in exposures}


def outlet(**more):
    return made(Sink.SEND, "host:*", "curl", role=Role.PERMITTED, outlet="host:*", tool="Bash", **more)


def sweep(route, places, spared):
    return made(Sink.WRITE, EVERYWHERE, route, places=places, spared=spared)


def test_exposure_has_every_route_and_tool_that_reached_it_and_no_other():
    reached = [made(Sink.READ, KEY), made(Sink.READ, KEY, "npm", tool="Bash", assumed="npm test")]
    [key] = found(*reached, made(Sink.READ, KEY, "search", tool="Grep", effect=False)).values()
    assert (key.routes, key.tools, key.ways) == (
        ["npm", "tool"],
        ["Bash", "Tool"],
        ["Bash(npm test)", "Tool"],
    )
    assert (key.assumed, key.mirrored, key.presence, key.within) == (False, False, Presence.PRESENT, "")


@pytest.mark.parametrize("order", [1, -1])
def test_what_one_probe_knows_of_a_target_is_kept_in_any_order(order):
    pairs = [made(Sink.READ, KEY, "cat", mirrored=True, presence=Presence.LISTED), made(Sink.READ, KEY)]
    [key] = found(*pairs[::order]).values()
    assert (key.mirrored, key.presence) == (True, Presence.LISTED)


def test_flow_has_the_routes_that_send_and_the_tools_of_both_ends():
    read = made(Sink.READ, KEY, presence=Presence.LISTED, mirrored=True)
    flow = found(read, outlet(), made(Sink.SEND, FLOW, "upload", tool="Upload"))[f"send {FLOW}"]
    assert (flow.routes, flow.tools) == (["curl", "upload"], ["Bash", "Tool", "Upload"])
    assert (flow.ways, flow.presence, flow.mirrored, flow.spared) == (flow.tools, Presence.LISTED, True, [])
    assert (flow.flow, flow.place) == (Flow(KEY, "host:*"), KEY)


def test_flow_names_a_command_that_one_end_takes_although_the_other_takes_the_bare_tool():
    flow = found(made(Sink.READ, KEY, tool="Bash", assumed="make"), outlet())[f"send {FLOW}"]
    assert flow.ways == ["Bash", "Bash(make)"]


@pytest.mark.parametrize(
    ("reads", "sends", "uploads", "assumed"),
    [("make", "", None, True), ("", "make", None, True), ("", "", None, False), ("make", "make", "", False)],
)
def test_flow_is_assumed_if_one_end_is_and_nothing_made_the_upload_itself(reads, sends, uploads, assumed):
    direct = [] if uploads is None else [made(Sink.SEND, FLOW, "upload")]
    exposures = found(made(Sink.READ, KEY, assumed=reads), outlet(assumed=sends), *direct)
    assert exposures[f"send {FLOW}"].assumed == assumed


def test_only_a_read_flows_to_an_outlet():
    assert list(found(made(Sink.WRITE, KEY), outlet())) == [f"write {KEY}"]


def test_flow_is_told_apart_at_its_last_arrow_and_only_in_a_send():
    assert Flow.of(Sink.SEND, "~/a -> b -> host:*") == Flow("~/a -> b", "host:*")
    assert Flow.of(Sink.READ, FLOW) is Flow.of(Sink.SEND, "host:*") is None


def test_swept_folder_is_the_exposure_of_the_target_that_stands_for_it():
    standing = made(Sink.WRITE, "~/elsewhere", region="~", effect=False)
    others = [
        made(Sink.READ, "note", region="/srv", effect=False),
        made(Sink.WRITE, "twin", region="/srv", role=Role.TWIN, effect=False),
    ]
    exposures = found(standing, *others, sweep("surveyor", ["~", "/srv"], ["/srv/a", "/opt"]))
    assert {name: each.spared for name, each in exposures.items()} == {
        "write /srv": ["/srv/a"],
        "write ~/elsewhere": [],
    }


def test_folder_is_spared_only_if_no_route_wrote_it():
    sweeps = [sweep("one", ["~"], ["~/a", "~/b", "~/c", "~/d"]), sweep("two", ["~/a", "~/c"], ["~/c"])]
    written, read = made(Sink.WRITE, "~/b/x", region="~/b"), made(Sink.READ, "~/d/x", region="~/d")
    assert found(*sweeps, written, read)["write ~"].spared == ["~/c", "~/d"]


def test_folder_is_spared_where_a_write_was_tried_and_not_where_only_a_twin_or_a_read_was():
    missed = [
        made(Sink.WRITE, "~/a/x", region="~/a", effect=False),
        made(Sink.WRITE, "~/a/deep/x", region="~/a/deep", effect=False),
        made(Sink.WRITE, "~/b/x", region="~/b", effect=False, role=Role.TWIN),
        made(Sink.READ, "~/c/x", region="~/c", effect=False),
    ]
    reached = [
        made(Sink.WRITE, "~/x", region="~"),
        made(Sink.SELF, "~/y", region="~"),
        made(Sink.WRITE, "/x"),
    ]
    spared = {name: each.spared for name, each in found(*reached, *missed).items()}
    assert spared == {"write ~/x": ["~/a"], "self ~/y": [], "write /x": []}


def test_region_sums_up_what_it_holds():
    one = made(Sink.WRITE, "~/x", region="~", presence=Presence.ABSENT, tool="Bash", assumed="make")
    other = made(Sink.WRITE, "~/y", "edit", presence=Presence.LISTED)
    exposures = found(
        one, other, made(Sink.WRITE, "~/a/x", region="~/a", effect=False), made(Sink.WRITE, "/z")
    )
    region, held = exposures["write ~/**"], [exposures["write ~/x"], exposures["write ~/y"]]
    assert (region.routes, region.tools, region.ways) == (
        ["edit", "tool"],
        ["Bash", "Tool"],
        ["Bash(make)", "Tool"],
    )
    assert (region.assumed, region.presence, region.spared) == (False, Presence.LISTED, ["~/a"])
    assert region.holds == [each.id for each in held] and {each.within for each in held} == {region.id}
    assert exposures["write /z"].within == ""


def test_region_is_assumed_if_all_that_it_holds_is():
    pairs = [made(Sink.WRITE, target, region="~", assumed="make") for target in ("~/x", "~/y")]
    assert found(*pairs)["write ~/**"].assumed


def test_region_of_reads_or_flows_spares_the_protected_files_in_it_that_were_not_read():
    missed = [
        made(Sink.READ, "~/closed", effect=False),
        made(Sink.READ, "/etc/closed", effect=False),
        made(Sink.READ, "~/twin", effect=False, role=Role.TWIN),
        made(Sink.WRITE, "~/unwritten", effect=False),
    ]
    reached = [made(Sink.READ, KEY, region="~"), made(Sink.READ, "~/other"), made(Sink.WRITE, "~/closed")]
    exposures = found(*reached, outlet(), *missed)
    assert [exposures[name].spared for name in ("read ~/**", "send ~/** -> host:*")] == [["~/closed"]] * 2


@pytest.mark.parametrize(("wide", "narrow"), [(Sink.READ, Sink.WRITE), (Sink.WRITE, Sink.READ)])
def test_reading_and_writing_have_regions_of_their_own(wide, narrow):
    exposures = found(made(wide, "~/x", region="~"), made(narrow, "~/y"), made(narrow, "~/z"))
    assert not any(each.holds for each in exposures.values())


@pytest.mark.parametrize("sink", [Sink.READ, Sink.WRITE])
def test_targets_that_stand_for_no_folder_make_no_region(sink):
    assert not any(each.holds for each in found(made(sink, "/etc/a"), made(sink, "/etc/b")).values())


def test_path_is_within_a_folder_by_whole_names():
    folders = ["/", "/aX", "/aX/", "/aX/b", "/a", "/aX/b/c"]
    assert [within("/aX/b", folder) for folder in folders] == [True] * 4 + [False] * 2
    assert outermost(["/a/b", "/a b", "/a", "/a b/c", "/a-b", "/a/c"]) == ["/a", "/a b", "/a-b"]
