"""Everything that can be opened comes back the same."""

from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import pytest

import gkviewer
from gkviewer.debug.bisect import bisect_steps
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.runtime.config import RunConfig
from gkviewer.support.errors import GkError
from gkviewer.workspace.sequence import trace_folder
from gkviewer.workspace.workspace import Workspace
from tests.workspace.support_saved import SHARED, assert_same_results, assert_same_trace, reopened

pytestmark = pytest.mark.thorough
needs_corpus = pytest.mark.skipif(not SHARED.is_dir(), reason="the corpus is not beside the checkout")
MODELS = sorted(path for path in SHARED.rglob("*") if path.suffix in (".onnx", ".mindir"))
MISCOMPILES = sorted(Path(str(files("gkviewer.resources") / "miscompiles")).glob("*.gk"))


def short(path):
    return "/".join(path.parts[-2:])


def assert_comes_back(trace, folder, with_weights=False):
    loaded = reopened(Workspace(trace, "model"), folder, with_weights).trace
    assert_same_trace(trace, loaded)
    assert TraceIndex.of(loaded).history.sizes[-1] == len(trace.graph_at())


@needs_corpus
@pytest.mark.parametrize("path", MODELS, ids=short)
def test_a_model(path, tmp_path):
    trace = gkviewer.optimize(gkviewer.load(path), with_passes="decrease-transfer-precision")
    assert_comes_back(trace, tmp_path)
    assert_comes_back(trace, tmp_path, with_weights=True)


@needs_corpus
@pytest.mark.parametrize("folder", sorted(SHARED.glob("*/*/dump")), ids=short)
def test_a_dump_folder(folder, tmp_path):
    assert_comes_back(trace_folder(folder), tmp_path)


@needs_corpus
@pytest.mark.parametrize("path", sorted(SHARED.glob("*/*_v1/model.mindir")), ids=short)
def test_a_diff(path, tmp_path):
    other = path.parent.with_name(path.parent.name.removesuffix("_v1")) / path.name
    optimised = gkviewer.optimize(gkviewer.load(other)).graph_at()
    assert_comes_back(diff_graphs(gkviewer.load(path), optimised).trace, tmp_path)


@pytest.mark.parametrize("path", MISCOMPILES, ids=short)
def test_a_trace_with_its_guards_off(path, tmp_path):
    graph, options = gkviewer.load(path), {"with_passes": "decrease-transfer-precision", "fast_math": True}
    guarded = gkviewer.optimize(graph, **options)
    guards = {each.guard for record in guarded.passes for each in record.declines if each.can_be_unguarded}
    trace = gkviewer.optimize(graph, unguard=guards, **options)
    assert_comes_back(trace, tmp_path)
    work = Workspace(trace, "miscompile", compared=(0, len(trace.steps)))
    with suppress(GkError):  # some cannot run
        work.comparison = gkviewer.compare(trace, device="numpy")
        work.bisection = bisect_steps(trace, config=RunConfig("numpy"))
    assert_same_results(work, reopened(work, tmp_path))


@needs_corpus
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize(
    ("model", "ranks"),
    [
        ("mindspore/transformer_train/model.mindir", None),
        ("mindspore/allreduce_mul_add/model.mindir", 2),
        ("mindspore/control_flow/model.mindir", None),
        ("onnx/rnn_if_loop/model.onnx", None),
        ("onnx/gpt2_dynamic/model.onnx", None),
    ],
)
def test_a_timed_comparison(model, ranks, device, tmp_path):
    trace = gkviewer.optimize(gkviewer.load(SHARED / model), with_passes="decrease-transfer-precision", ranks=ranks)
    work = Workspace(trace, model, gkviewer.compare(trace, device=device, by_pass=True), (0, len(trace.steps)))
    assert_same_results(work, reopened(work, tmp_path))
