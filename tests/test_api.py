import pickle

import numpy as np
import pytest

import gkviewer
from gkviewer.support.files import replacing
from tests.support import model


@pytest.fixture(scope="module")
def graph():
    return gkviewer.load(model("adam_single"))


def test_load_optimize_compare(graph):
    nodes = dict(graph.nodes)
    trace = pickle.loads(pickle.dumps(gkviewer.optimize(graph)))
    inputs = np.load(model("adam_single").with_name("expected.npz"))
    comparison = gkviewer.compare(trace, after="adam-fusion", device="numpy", inputs=inputs, rtol=1e-5)
    assert comparison.verdict in ("identical", "rounding")
    assert (comparison.made_up, comparison.after.kernels < comparison.before.kernels) == ([], True)
    assert graph.nodes == nodes


@pytest.mark.parametrize("options", [{"passes": []}, {"passes": ["adam-fusion"], "without": ["adam-fusion"]}])
def test_passes_that_are_off_are_listed_but_do_nothing(graph, options):
    trace = gkviewer.optimize(graph, **options)
    assert (trace.steps, {record.enabled for record in trace.passes}) == ([], {False})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"passes": ["adam-fuson"]}, "did you mean 'adam-fusion'"),
        ({"without": ["clustr"]}, "did you mean 'cluster'"),
        ({"unguard": ["fp32only"]}, "did you mean 'fp32-only'"),
    ],
)
def test_a_misspelt_name_gets_a_suggestion(graph, options, cause):
    with pytest.raises(gkviewer.GkError, match=cause):
        gkviewer.optimize(graph, **options)


@pytest.mark.parametrize("step", [-1, 10**6, "nowhere"])
def test_a_step_that_does_not_exist(graph, step):
    with pytest.raises(gkviewer.GkError, match="there is no step"):
        gkviewer.optimize(graph).graph_at(step)


def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path):
    (path := tmp_path / "kept.txt").write_text("earlier")
    with pytest.raises(gkviewer.GkError, match=r"kept\.txt: cannot be written"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError("the disk is full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept.txt", "earlier")]
