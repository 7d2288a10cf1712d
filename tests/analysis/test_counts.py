import numpy as np

from gkviewer import optimize
from gkviewer.analysis.counts import obstacles
from gkviewer.formats.gk.file import save_gk
from gkviewer.formats.loading import load
from gkviewer.ir.tensor import Tensor
from gkviewer.workspace.workspace import Workspace
from tests.support import graph_of
from tests.workspace.support_saved import reopened


def with_large_weight():
    graph = graph_of("w: f32[20000] = Parameter()\nOutput(Neg(w))")
    (weight,) = graph.of_op("Parameter")
    graph.put(weight.id, weight.changed(attrs={"value": Tensor.of(np.arange(20000, dtype=np.float32))}))
    return graph


def test_weights_that_were_left_out_are_told_as_such_whatever_the_file_is_called(tmp_path):
    graph = reopened(Workspace(optimize(with_large_weight())), tmp_path).trace.graph
    graph.path = tmp_path / "run.backup"
    assert obstacles(graph) == ["it was saved without 1 weight"]


def test_weights_that_were_lost_are_told_as_missing_whatever_the_file_is_called(tmp_path):
    text, weights = save_gk(with_large_weight(), tmp_path / "model.gk")
    graph = load(text)
    weights.unlink()
    graph.path = tmp_path / "model.gkv"
    assert obstacles(graph) == ["the external data of 1 weight is missing"]
