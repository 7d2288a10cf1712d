import pickle
import random
from dataclasses import replace

import numpy as np
import pytest

from gkviewer.api import load
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, UNKNOWN, DType, TensorType, TupleType
from tests.support import model, run


@pytest.mark.parametrize("seed", range(5))
def test_paths_and_users_stay_true_as_a_graph_is_edited(seed):
    pick = random.Random(seed)
    ranking = pick.sample(range(20), 20)
    graph = Graph(Node(id, "Opaque", (), UNKNOWN) for id in ranking)
    for _ in range(60):
        rank = pick.randrange(2, 20)
        graph.put(ranking[rank], Node(ranking[rank], "Opaque", tuple(pick.choices(ranking[:rank], k=2)), UNKNOWN))
        target = pick.choice(ranking)
        needed = {node.id for node in graph.order([target])} - {target}
        assert {id for id in ranking if graph.reaches([id], target)} == needed
        assert graph.users(target) == {node.id for node in graph if target in node.inputs}


def test_a_graph_can_be_sent_to_another_process():
    graph = load(model("external_data"))
    again = pickle.loads(pickle.dumps(graph))
    assert again.nodes == graph.nodes
    np.testing.assert_equal(run(again), run(graph))


def test_tensors_are_equal_by_type_and_bits():
    zeros = Tensor.filled(TensorType(DType.F32, (2,)), 0)
    assert zeros == Tensor.of(np.float32([0, 0]))
    assert len({zeros, *(Tensor.of(x) for x in (np.float32([0, -0.0]), np.float32([[0, 0]]), np.int32([0, 0])))}) == 4


def test_equal_types_are_one_object_also_after_pickling():
    types = TupleType((TensorType(DType.F32, (2, "n", None)), TOKEN, UNKNOWN))
    assert types is TupleType((TensorType(DType.F32, (2, "n", None)), TOKEN, UNKNOWN))
    assert pickle.loads(pickle.dumps(types)) is types


def test_a_size_that_is_no_integer_does_not_spoil_the_real_type():
    assert not TensorType(DType.U16, (7919.0,)).is_static
    assert TensorType(DType.U16, (7919,)).is_static


def test_a_node_keeps_its_other_fields_when_changed_or_pickled():
    node = Node(3, "Neg", (1,), UNKNOWN, {"a": 1}, "name", "scope", "function", "kernel", "file_op", "launch")
    assert node.changed(inputs=(2,), kernel=None) == replace(node, inputs=(2,), kernel=None)
    assert pickle.loads(pickle.dumps(node)) == node
