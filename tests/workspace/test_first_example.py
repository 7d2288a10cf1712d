"""What a newcomer meets: the training step that opens with no path."""

import numpy as np
import pytest

import gkviewer
from gkviewer.analysis.summary import GraphSummary
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.workspace.examples import EXAMPLES
from tests.support import compared, run


@pytest.fixture(scope="module")
def trace():
    return gkviewer.optimize(gkviewer.load(EXAMPLES[0].path))


def test_it_is_a_small_file_of_a_full_sized_network_whose_first_step_fuses_adam(trace):
    sizes = {node.name: node.type.size for node in trace.graph.of_op("Parameter")}
    assert EXAMPLES[0].path.stat().st_size < 100_000
    assert sizes["0.weight"] == 784 * 512
    assert GraphSummary.of(trace.graph).weight_bytes >= 4 * sum(sizes.values())
    assert trace.steps[0].pass_name == "adam-fusion"


def test_its_made_up_weights_are_those_of_a_network_that_could_train(trace):
    arrays = prepare_feeds(trace.graph).arrays
    assert arrays["Parameter", "0.weight"].std() == pytest.approx(784**-0.5, rel=0.01)
    assert arrays["Parameter", "adam_v.0.weight"].min() > 0
    results = run(trace.graph)
    assert 1 < results["out/0"] < 10
    assert all(np.isfinite(value).all() for value in results.values())


def test_fusion_keeps_its_results(trace):
    assert compared(trace).verdict in ("identical", "rounding")
