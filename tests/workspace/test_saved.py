import json
import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import gkviewer
from gkviewer.comparison.result import RunConditions
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.rule_diagram import rule_diagram
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import FileSpan, Tensor
from gkviewer.ir.types import DType, TensorType, TupleType
from gkviewer.ops import OPERATORS
from gkviewer.runtime.config import Tolerance
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Trace
from gkviewer.workspace.gkv import load_work, save_work
from gkviewer.workspace.workspace import Workspace
from tests.support import assert_results, compared, model, run
from tests.workspace.support_every_field import WEIGHTS, every_field
from tests.workspace.support_saved import EVERY_FIELD, assert_same_results, assert_same_trace, members_of, reopened

EXAMPLES = Path(__file__).parents[2] / "resources" / "examples"


def weights_of(work):
    return work.trace.graph[4].attrs["value"]


def work_with(*tensors):
    nodes = [Node(id, "Const", (), tensor.type, {"value": tensor}) for id, tensor in enumerate(tensors)]
    output = Node(len(nodes), "Output", tuple(range(len(nodes))), TupleType(tuple(each.type for each in tensors)))
    return Workspace(Trace(Graph([*nodes, output])), "constants")


def test_every_field_comes_back(tmp_path):
    work = every_field()
    loaded = reopened(work, tmp_path)
    assert_same_trace(work.trace, loaded.trace)
    assert_same_results(work, loaded)
    assert (loaded.view, loaded.trace.graph.path) == (work.view, tmp_path / "run.gkv")


@pytest.mark.parametrize(
    "path", [model("mlp_train_adam"), pytest.param(EXAMPLES / "transformer_train.mindir", marks=pytest.mark.thorough)]
)
def test_a_training_step_reopens_with_the_same_steps_and_results(path, tmp_path):
    trace = gkviewer.optimize(gkviewer.load(path))
    comparison = compared(trace)
    work = Workspace(trace, path.stem, comparison, (0, len(trace.steps)))
    loaded = reopened(work, tmp_path, with_weights=True)
    assert_same_trace(trace, loaded.trace)
    assert_same_results(work, loaded)
    assert_results(run(loaded.trace.graph), run(trace.graph), rtol=0, atol=0)


def test_weights_are_left_out_unless_asked_for(tmp_path):
    work = reopened(every_field(), tmp_path)
    assert not weights_of(work).is_available
    assert work.trace.graph[6].attrs["tensor"].is_available
    with pytest.raises(GkError, match="saved without --weights"):
        weights_of(work).array()
    with pytest.raises(GkError, match=r"cannot be saved: .* without --weights"):
        save_work(work, tmp_path / "again.gkv", with_weights=True)
    assert not weights_of(reopened(work, tmp_path)).is_available


def test_two_weights_that_are_left_out_do_not_pass_for_equal(tmp_path):
    graph = reopened(work_with(Tensor.of(WEIGHTS), Tensor.of(-WEIGHTS)), tmp_path).trace.graph
    assert graph[0].attrs["value"] != graph[1].attrs["value"]


def test_a_huge_constant_of_one_value_takes_no_room(tmp_path):
    huge = Tensor.filled(TensorType(DType.F16, (2**20, 2**20)), -0.0)
    assert reopened(work_with(huge), tmp_path).trace.graph[0].attrs["value"] == huge


def test_weights_are_streamed(tmp_path):
    values = np.arange(2**23, dtype=np.int32)
    values.tofile(tmp_path / "data")
    work = work_with(Tensor(TensorType(DType.I32, values.shape), FileSpan.at(tmp_path / "data", 0)))
    tracemalloc.start()
    try:
        loaded = reopened(work, tmp_path, with_weights=True)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 2
    assert np.array_equal(loaded.trace.graph[0].attrs["value"].array(), values)


def test_weights_that_are_not_contiguous_keep_their_order(tmp_path):
    turned = WEIGHTS.reshape(100, 11).T
    loaded = reopened(work_with(Tensor.of(turned)), tmp_path, with_weights=True)
    assert np.array_equal(loaded.trace.graph[0].attrs["value"].array(), turned)


def test_saving_over_the_open_file_keeps_its_weights_here_and_in_workers(tmp_path):
    work = reopened(every_field(), tmp_path, with_weights=True)
    sent = pickle.dumps(work)
    for title in ("a title that moves the weights along", "short"):
        save_work(replace(work, title=title), tmp_path / "run.gkv", with_weights=True)
        for each in (work, pickle.loads(sent), load_work(tmp_path / "run.gkv")):
            assert np.array_equal(weights_of(each).array(), WEIGHTS)


def test_other_weights_in_the_same_place_are_not_taken_for_the_old(tmp_path):
    work = reopened(every_field(), tmp_path, with_weights=True)
    save_work(work_with(Tensor.of(-WEIGHTS)), tmp_path / "run.gkv", with_weights=True)
    with pytest.raises(GkError, match="has changed since it was opened"):
        weights_of(work).array()


def test_no_path_is_stored_and_no_rules_come_back_to_be_run(tmp_path):
    work = every_field()
    trace = work.trace
    trace.graph.path = tmp_path / "models" / "net.onnx"
    trace.options = replace(trace.options, rules=(tmp_path / "mine" / "rules.py",))
    trace.passes[0] = replace(trace.passes[0], failure=f"{trace.options.rules[0]}, line 3: /encoder/Add is odd")
    trace.graph.put(0, trace.graph[0].changed(source=f"{tmp_path}/net.py:4\nx = 1"))
    work.title = str(trace.graph.path)
    work.comparison = replace(work.comparison, passed_over=f"{tmp_path}/lib/libcuda.so is too old")
    loaded = reopened(work, tmp_path)
    assert tmp_path.name not in str(members_of(tmp_path / "run.gkv"))
    assert (loaded.title, loaded.trace.options.rules, loaded.rule_files) == ("net.onnx", (), ("rules.py",))
    assert loaded.trace.passes[0].failure == "rules.py, line 3: /encoder/Add is odd"


def test_a_title_that_is_not_unicode_can_be_saved(tmp_path):
    assert reopened(replace(every_field(), title="caf\udce9"), tmp_path).title == "caf?"


def test_an_operator_that_is_no_longer_known_opens_as_opaque(monkeypatch):
    monkeypatch.delitem(OPERATORS, "Tanh")
    trace = load_work(EVERY_FIELD).trace
    node = trace.graph_at()[3]
    assert (node.op, node.shown_op, node.kernel) == ("Opaque", "Tanh", "M")
    assert TraceIndex.of(trace).history.sizes == [10, 9, 9]
    assert trace.steps[0].rule.preview[1].operands == ("Tanh",)
    assert len(rule_diagram(trace.steps[0].rule.preview).boxes) == 2


def test_a_release_that_lacks_an_operator_saves_it_again_unharmed(monkeypatch, tmp_path):
    original = load_work(EVERY_FIELD).trace.graph_at()[3]
    with monkeypatch.context() as older:
        older.delitem(OPERATORS, "Tanh")
        save_work(load_work(EVERY_FIELD), tmp_path / "again.gkv")
    assert load_work(tmp_path / "again.gkv").trace.graph_at()[3] == original


def test_results_keep_how_and_when_they_were_run_however_often_they_are_saved(tmp_path):
    conditions = RunConditions(2**70, ("x",), Tolerance(0, 1e-3), "0.0.9", "2025-01-01T00:00:00Z")
    work = every_field()
    work = reopened(
        reopened(replace(work, comparison=replace(work.comparison, conditions=conditions)), tmp_path), tmp_path
    )
    assert (work.comparison.conditions, work.origin) == (conditions, ("0.0.9", "2025-01-01T00:00:00Z"))
    with zipfile.ZipFile(tmp_path / "run.gkv") as archive:
        stored = json.loads(archive.read("results.json"))["comparison"]["conditions"]
    keys = {"ran_by": "0.0.9", "ran_at": "2025-01-01T00:00:00Z", "given": ["x"], "tolerance": [0, 0.001]}
    assert stored == keys | {"seed": "1180591620717411303424"}
    assert {"Given values: x.", "Judged by rtol 0 and atol 0.001, in place of the float64 test."} <= set(
        work.comparison.notes
    )


def test_saving_keeps_a_files_permissions_and_a_link_to_it(tmp_path):
    (tmp_path / "real.gkv").touch(0o600)
    (tmp_path / "run.gkv").symlink_to("real.gkv")
    reopened(every_field(), tmp_path)
    assert (tmp_path / "run.gkv").is_symlink()
    assert (tmp_path / "real.gkv").stat().st_mode & 0o777 == 0o600


def test_work_that_would_not_open_does_not_replace_the_earlier_file(tmp_path):
    reopened(every_field(), tmp_path)
    with pytest.raises(GkError, match=r"run\.gkv: cannot be saved: .*step 9"):
        save_work(replace(every_field(), compared=(0, 9)), tmp_path / "run.gkv")
    assert load_work(tmp_path / "run.gkv").compared == (0, 2)
    assert [path.name for path in tmp_path.iterdir()] == ["run.gkv"]


SAVE_AND_STALL = """
import sys
from gkviewer.workspace.gkv import load_work, save_work
from gkviewer.ir.tensor import ExternalData, Tensor

class Stalling(ExternalData):
    def read(self, type_):
        print("saving", flush=True)
        sys.stdin.read()

work = load_work(sys.argv[1])
node = work.trace.graph[0]
work.trace.graph.put(0, node.changed(attrs={"value": Tensor(node.type, Stalling())}))
save_work(work, sys.argv[1], with_weights=True)
"""


def test_being_killed_in_the_middle_of_a_save_leaves_the_earlier_file_whole(tmp_path):
    path = tmp_path / "run.gkv"
    save_work(work_with(Tensor.of(WEIGHTS)), path)
    earlier, pipe = path.read_bytes(), subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", SAVE_AND_STALL, path], stdin=pipe, stdout=pipe, text=True) as saver:
        assert saver.stdout.readline() == "saving\n"
        saver.kill()
    assert len(list(tmp_path.rglob("run.gkv"))) == 2, "the draft had been started"
    assert path.read_bytes() == earlier
    with ZipFile(path) as archive:
        assert archive.testzip() is None
