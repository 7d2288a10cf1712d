import math

import pytest

from gkviewer.drawing.diagram.collapse import fold_of
from gkviewer.drawing.diagram.heatmap import heatmap_by_error, heatmap_by_time
from gkviewer.drawing.hierarchy.group_tree import ROOT
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.runtime.listing import KernelListing
from tests.support import graph_of

# The ids are 0 for x, 1 to 3 in the first group, and 4 to 6 in the second.
GRAPH = """
    x: f32[2] = Input()
    a = Exp(Exp(Exp(x, scope="first"), scope="first"), scope="first")
    b = Sin(Sin(Sin(a, scope="second"), scope="second"), scope="second")
    Output(b)
"""


@pytest.fixture(scope="module")
def group_tree():
    return TraceIndex(graph_of(GRAPH)).group_tree


def launch(nodes, time_us):
    return KernelListing(
        title="kernel", nodes=nodes, summary="", bytes_moved=0, estimate_us=1, source="", lines={}, time_us=time_us
    )


def test_a_node_has_the_time_of_its_launches_and_the_groups_share_the_total(group_tree):
    heatmap = heatmap_by_time([launch((1, 2, 3, 4), 40), launch((5,), 10), launch((5, 6), 10)], "measured", group_tree)
    heats = heatmap.heats
    assert [(heats[id].text, heats[id].level) for id in (1, 5, 6)] == [("40 µs", 1), ("20 µs", 0.5), ("10 µs", 0.25)]
    assert heats[1] == heats[4]
    groups = [ROOT, *group_tree.groups[ROOT].children]
    assert [heats[fold_of(number)].text for number in groups] == ["60 µs", "30 µs", "30 µs"]
    assert 0 not in heats
    assert heatmap.legend == "up to 40 µs, measured"


def test_error_grows_from_rounding_to_the_size_of_the_values_and_a_group_has_its_worst(group_tree):
    heats = heatmap_by_error({1: 0, 2: 1e-8, 3: 1e-4, 4: 1e-2, 5: 1, 6: math.inf}, 0, group_tree).heats
    levels = [heats[id].level for id in range(1, 7)]
    assert 0 == levels[0] == levels[1] < levels[2] < levels[3] < levels[4] == levels[5] == 1
    assert [heats[fold_of(number)].text for number in group_tree.groups[ROOT].children] == ["1.0e-04", "Inf or NaN"]
