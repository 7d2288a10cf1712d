import base64
import gzip
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import pytest

import gkviewer
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.subject import Subject
from gkviewer.export.report import budget, write_report
from gkviewer.export.report.markup import templates
from gkviewer.gui.headless import report_pictures
from gkviewer.gui.headless.report_painter import early_painter
from gkviewer.gui.headless.report_pictures import save_report
from gkviewer.support.errors import GkError
from gkviewer.support.text import one_line
from gkviewer.workspace.workspace import Workspace
from tests.support import compared, layers_text, trace_of
from tests.support_precision import in_fp16, rms_norms, written
from tests.workspace.support_every_field import every_field

ODD_NAMES = Path(__file__).parents[1] / "data" / "traps" / "odd_names" / "model.onnx"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag):
        return [attrs for each, attrs in self.elements if each == tag]

    @property
    def steps(self):
        return [int(article["id"].removeprefix("step-")) for article in self.all("article")]

    @property
    def pictures(self):
        return [gzip.decompress(base64.b64decode(figure["data-svg"])) for figure in self.all("figure")]


def page_of(work, folder, picture_of=lambda step: b"<svg>%d</svg>" % step):
    write_report(work, folder / "report.html", picture_of)
    return Page(folder / "report.html")


def test_it_tells_all_that_the_work_holds(tmp_path):
    page = page_of(every_field(), tmp_path)
    for text in (
        "The results are different",
        "ran on gpu: Some GPU",
        "11 µs → 3.5 µs",
        "3.14× as fast",
        "Step 2 is the first that differs",
        "at [0], 1 became inf",
        "The guard keeps-shape is off",
        "It overflows.",
        "near miss",
        "It stopped: it gave up",
        "z[i] = tanhf(y[i]);",
        "--rules r.py",
    ):
        assert text in page.text
    assert "Left out" not in page.text
    assert page.pictures == [b"<svg>0</svg>", b"<svg>1</svg>", b"<svg>2</svg>"]
    assert len(page.all("circle")) == 6


def test_it_refers_to_nothing_outside_itself(tmp_path):
    page = page_of(every_field(), tmp_path)
    (policy,) = (meta["content"] for meta in page.all("meta") if "http-equiv" in meta)
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    ids = {f"#{attrs['id']}" for _, attrs in page.elements if "id" in attrs}
    assert {attrs[key] for _, attrs in page.elements for key in ("href", "src") if key in attrs} <= ids


def test_without_a_comparison_it_still_has_steps_and_kernels(tmp_path):
    page = page_of(Workspace(trace_of(layers_text(1)), "layer"), tmp_path)
    assert "Not compared" in page.text and "__global__" in page.text and "GPU estimate" in page.text
    assert len(page.steps) > 1


def test_a_picture_that_fails_costs_only_itself(tmp_path):
    def picture_of(step):
        if step == 1:
            raise GkError("it has no layout")
        return b"<svg/>"

    page = page_of(every_field(), tmp_path, picture_of)
    assert (page.steps, len(page.pictures)) == ([0, 1, 2], 2)
    assert "There is no picture: it has no layout" in page.text


@pytest.mark.parametrize("boxes", [1, 10**6])
def test_each_step_gets_its_own_picture_however_they_are_batched(boxes, tmp_path, monkeypatch):
    monkeypatch.setattr(report_pictures, "_BOXES_IN_A_BATCH", boxes)
    trace = trace_of(layers_text(1))
    save_report(Workspace(trace, "layer"), tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    history = TraceIndex.of(trace).history
    titles = [next(ElementTree.fromstring(svg).iterfind("{*}text")).text for svg in page.pictures]
    assert titles == [Subject.of_step(history, step).title for step in page.steps]


def test_a_painter_that_dies_costs_only_its_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(report_pictures, "_BOXES_IN_A_BATCH", 1)
    process = early_painter()._child._process
    save_report(Workspace(trace_of(layers_text(1)), "layer"), tmp_path / "report.html", lambda _: process.kill())
    page = Page(tmp_path / "report.html")
    assert "There is no picture: Qt crashed" in page.text
    assert len(page.pictures) >= len(page.steps) - 2 > 0


def test_the_page_is_the_same_with_templates_that_are_kept_damaged_or_not_to_be_kept(tmp_path, monkeypatch):
    def text_with(cache):
        monkeypatch.setenv("GKVIEWER_CACHE", str(cache))
        templates.cache_clear()
        return page_of(work, tmp_path).text

    work = every_field()
    first = text_with(tmp_path)
    kept = list(tmp_path.glob("kernels/*.template"))
    assert kept and text_with(tmp_path) == first
    for entry in kept:
        entry.write_bytes(entry.read_bytes()[:200])
    assert text_with(tmp_path) == first
    assert text_with(tmp_path / "report.html") == first


def test_odd_names_come_out_as_text(tmp_path, qapp):
    trace = gkviewer.optimize(gkviewer.load(ODD_NAMES))
    work = Workspace(trace, "</title><script>alert(1)</script>", compared(trace), (0, len(trace.steps)))
    save_report(work, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert [len(page.all(tag)) for tag in ("script", "h1", "img")] == [1, 1, len(page.steps)]
    assert not any("src" in image for image in page.all("img"))
    for name in (work.title, *(output.name for output in work.comparison.outputs), *work.comparison.made_up):
        assert one_line(name, budget.MAX_TEXT) in page.text
    drawn = [ElementTree.fromstring(picture) for picture in page.pictures]
    assert any('in "quoted" <b>&amp;' in text for text in drawn[0].itertext())
    assert all("prefers-color-scheme: dark){.c0{" in "".join(picture.itertext()) for picture in drawn)


def test_the_layers_are_plotted_and_listed_with_their_names_as_text(tmp_path):
    model = rms_norms(gain=1000)
    model.graph.node[1].name = name = "</title></pre><script>alert(1)</script>"
    first = written(model, tmp_path / "first.onnx")
    found = gkviewer.layers(work := gkviewer.open(first, in_fp16(first)))
    page = page_of(work, tmp_path)
    assert [len(page.all(tag)) for tag in ("script", "polyline")] == [1, 1]
    assert sum(dot.get("class") == "fault" for dot in page.all("circle")) == sum(bool(v.fault) for v in found.values)
    assert all(text in page.text for text in (f"It first goes wrong at {name}", found.advice, "node_block_list=keep"))
    assert str(tmp_path) not in page.text


def huge_work():
    work = every_field()
    trace, comparison, noise = work.trace, work.comparison, "<" * 500
    plain, record = trace.steps[1], trace.passes[0]
    trace.steps = [replace(plain, number=number, subject=noise) for number in range(1, 20_001)]
    trace.steps[12_344] = replace(trace.steps[12_344], rule=replace(plain.rule, name="rare"))
    trace.steps[776] = replace(trace.steps[776], problems=("it broke",))
    declines = [replace(record.declines[0], message=f"{number} {noise}") for number in range(2000)]
    trace.passes = [replace(record, steps=range(1, 20_001), declines=tuple(declines))]
    listing = comparison.after.listings[0]
    listings = [replace(listing, source=f"// {number} {noise}\n" * 500) for number in range(8)]
    side = replace(comparison.after, listings=listings * 20)
    outputs = [replace(comparison.outputs[0], name=noise)] * 5000
    work.comparison = replace(comparison, before=side, after=side, outputs=outputs)
    work.bisection = replace(work.bisection, step=4321, shown_at=4321)
    return work


@pytest.mark.parametrize("picture_bytes", [pytest.param(10, marks=pytest.mark.thorough), 60_000])
def test_a_huge_trace_keeps_to_the_budget_and_to_what_matters(picture_bytes, tmp_path):
    page = page_of(huge_work(), tmp_path, lambda step: Random(step).randbytes(picture_bytes))
    assert (tmp_path / "report.html").stat().st_size < budget.MAX_BYTES
    assert {0, 1, 777, 4321, 12_345, 20_000} <= set(page.steps) and page.steps == sorted(page.steps)
    assert f"Left out for size: {20_001 - len(page.steps):,} of the 20,000 steps" in page.text
    for noun in ("further reasons", "results", "kinds of kernel"):
        assert re.search(rf"Left out for size: [\d,]+ {noun}", page.text)
    assert "It is a Neg." in page.text and "× 20" in page.text and "It has 500 lines." in page.text
