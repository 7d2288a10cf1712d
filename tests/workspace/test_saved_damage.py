"""A file that is damaged, oversized or newer gets one clear message, and whatever opens can be shown."""

import copy
import os
import pickle
import random
import struct
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest

from gkviewer.analysis.summary import GraphSummary
from gkviewer.drawing.diagram.diagram import diagram_of
from gkviewer.drawing.diagram.text_diff import text_lines
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.rule_diagram import rule_diagram
from gkviewer.drawing.subject import Subject
from gkviewer.export.report import write_report
from gkviewer.support.errors import GkError
from gkviewer.workspace.gkv import limits, load_work
from tests.workspace.support_saved import EVERY_FIELD, VERSION_1, members_of, write_members

SEEDS = int(os.environ.get("GKVIEWER_TEST_SEEDS", 30))
STEP = ("trace.json", "passes", 0, "steps", 0)
COMPARISON = ("results.json", "comparison")


def nested(depth):
    return [nested(depth - 1)] if depth else []


def refusal(path):
    with pytest.raises(GkError) as caught:
        load_work(path)
    assert str(caught.value).startswith(f"{path}: ") and "\n" not in str(caught.value)
    return str(caught.value)


def holder_of(members, place):
    for key in place[:-1]:
        members = members[key]
    return members


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("manifest.json",), {"format": "gkviewer-work", "version": 2, "written_by": "9.0"}, "newer gkviewer (9.0)"),
        (("manifest.json", "format"), "other", "not saved work"),
        (("trace.json",), b"{", "damaged: trace.json"),
        (("trace.json", "nodes", 2, "inputs"), [0, 99], "node 99 is an input at step 0"),
        (("trace.json", "nodes", 2, "inputs"), [0, 3], "depends on its own result"),
        (("trace.json", "nodes", 2, "id"), 1, "has node 1 twice"),
        (("trace.json", "nodes", 2, "type"), "f32", "Expected `int`, got `str` - at `$.nodes[2].type`"),
        (("trace.json", "nodes", 1, "attrs"), 0, "no well-formed Const"),
        (("trace.json", "nodes", 7, "function"), "other", "has 0 Output nodes"),
        (("trace.json", "tensors", 1, "offset"), 4, "outside weights.bin"),
        (("trace.json", "tensors"), [{"type": 1, "data": "constants"}] * 3, "does not fit among the constants"),
        (("trace.json", "attrs", 0, "deep"), nested(40), "nested more than 32 deep"),
        (("trace.json", "types"), [{"kind": "tuple", "items": [n - 1] * 9 * bool(n)} for n in range(30)], "parts"),
        ((*STEP, "edit"), [2], "removes node 2, which is still used"),
        ((*STEP, "matched"), [77], "node 77 is matched by step 1"),
        ((*STEP, "rule"), 5, "there is no rule 5"),
        (("results.json", "steps"), [0, 3], "the steps are 0 to 2"),
        ((*COMPARISON, "replaced"), [[[2, 1.0]]], "replaces one that there is not"),
        ((*COMPARISON, "after", "samples_us"), [-1], "samples_us"),
        (("view.json",), b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested more than 32 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named(place, value, message, tmp_path):
    members = members_of(EVERY_FIELD)
    holder_of(members, place)[place[-1]] = value
    assert message in refusal(write_members(members, tmp_path / "bad.gkv"))


def test_what_is_no_whole_zip_is_refused(tmp_path):
    path, whole = tmp_path / "bad.gkv", EVERY_FIELD.read_bytes()
    assert "no such file" in refusal(path)
    assert "not a regular file" in refusal(tmp_path)
    weight = struct.pack("<f", 1000)
    changed = whole.replace(weight, struct.pack("<f", 7))
    for content, message in ((b"", "empty"), (b"text", "not saved work"), (whole[:-50], "cut short"), (changed, "CRC")):
        path.write_bytes(content)
        assert message in refusal(path)


@pytest.mark.parametrize(
    ("name", "content", "method", "message"),
    [
        ("view.json", b" " * (limits.MAX_VIEW_BYTES + 1), ZIP_DEFLATED, "too large: view.json unpacks to 4.19 MB"),
        ("trace.json", b"[" * (limits.MAX_CONTAINERS + 1), ZIP_DEFLATED, "more than 10,000,000 arrays"),
        ("trace.json", b"{}", ZIP_BZIP2, "other than deflate"),
        ("weights.bin", bytes(4400), ZIP_DEFLATED, "must be stored as it is"),
    ],
    ids=["size", "count", "method", "packed weights"],
)
def test_what_could_unpack_to_too_much_is_refused(name, content, method, message, tmp_path):
    members = {key: value for key, value in members_of(EVERY_FIELD).items() if key != name}
    with ZipFile(path := write_members(members, tmp_path / "bomb.gkv"), "a") as archive:
        archive.writestr(name, content, method)
    assert message in refusal(path)


def test_a_zip_of_very_many_members_is_refused_unread(tmp_path):
    members = {f"{number:0200}": b"" for number in range(600)}
    assert "too large: its list of members" in refusal(write_members(members, tmp_path / "many.gkv"))


def places_in(value, place=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*place, key)
        yield from places_in(item, (*place, key))


def mutated(members, chance):
    """Mostly to another value of the same type, which the schema alone would let through."""
    members = copy.deepcopy(members)
    places = [place for place in places_in(members) if len(place) > 1]
    place = chance.choice(places)
    holder = holder_of(members, place)
    values = [holder_of(members, each)[each[-1]] for each in places]
    namesakes = [value for value, each in zip(values, places, strict=True) if each[-1] == place[-1]]
    alike = [value for value in values if type(value) is type(holder[place[-1]])]
    odd = [None, -1, 0, 2**31 - 1, 10**400, 1e308, 5e-324, "", "\0", "Load", "Dynamic", "Output", [], {}, [[]], True]
    if chance.random() < 0.15:
        del holder[place[-1]]
    else:
        holder[place[-1]] = copy.deepcopy(chance.choice(chance.choice([namesakes, namesakes, alike, odd])))
    return members


def show_all_of(work, folder):
    trace = pickle.loads(pickle.dumps(work.trace))
    trace_index, declines = TraceIndex.of(trace), [each for record in trace.passes for each in record.not_applied]
    GraphSummary.of(trace.graph)
    assert len(trace.graph_at()) == trace_index.history.sizes[-1]
    steps = [Subject.of_step(trace_index.history, number) for number in range(len(trace.steps) + 1)]
    for subject in (*steps, *map(Subject.of_decline, declines)):
        for view in (View(), View(whole=True, ordering=True)):
            diagram_of(trace_index, subject, view)
            text_lines(trace_index.history, subject, view)
    for site in (*trace.steps, *declines):
        rule_diagram(site.rule.preview)
        rule_diagram(site.replacement)
    write_report(work, folder / "report.html", lambda step: b"<svg/>")


@pytest.mark.parametrize(
    "file", [EVERY_FIELD, pytest.param(VERSION_1, marks=pytest.mark.thorough)], ids=lambda file: file.stem
)
def test_whatever_opens_after_a_change_to_its_json_can_be_shown(file, tmp_path):
    members, opened = members_of(file), 0
    for seed in range(SEEDS):
        path = write_members(mutated(members, random.Random(seed)), tmp_path / f"{seed}.gkv")
        try:
            work = load_work(path)
        except GkError:
            continue
        show_all_of(work, tmp_path)
        opened += 1
    assert 0 < opened < SEEDS


def test_a_changed_byte_is_refused_or_harmless(tmp_path):
    whole, expected, path = EVERY_FIELD.read_bytes(), load_work(EVERY_FIELD), tmp_path / "bad.gkv"
    for seed in range(SEEDS):
        chance, content = random.Random(seed), bytearray(whole)
        # Half of them in the directory at the end, which no checksum covers.
        content[chance.randrange(chance.choice([0, len(whole) - 400]), len(whole))] ^= chance.randrange(1, 256)
        path.write_bytes(content)
        try:
            work = load_work(path)
        except GkError:
            continue
        assert (work.trace.passes, work.comparison) == (expected.trace.passes, expected.comparison)
