"""What must hold of any graph. GKVIEWER_TEST_SEEDS=5000 searches for longer."""

import os
import subprocess
import sys

import pytest

from gkviewer.analysis.counts import GraphCounts
from gkviewer.analysis.verify import check_nodes, check_structure
from gkviewer.api import optimize
from gkviewer.formats.gk.writer import to_text
from gkviewer.trace.trace import Cursor
from tests.support import assert_results, graph_of, rules_applied, run, trace_of
from tests.support_layers import RandomNetwork
from tests.support_random import RandomGraph

SEEDS = range(int(os.environ.get("GKVIEWER_TEST_SEEDS", 12)))


@pytest.mark.parametrize("kind", [RandomGraph, RandomNetwork])
@pytest.mark.parametrize("seed", SEEDS)
def test_every_step_is_valid_keeps_the_results_and_can_be_undone(seed, kind):
    case = kind(seed)
    trace = trace_of(case.text, fast_math=seed % 3 == 0)
    assert trace.problems == []
    cursor, hazards = Cursor(trace), set(check_structure(trace.graph).hazards)
    seen = []
    for number in range(len(trace.steps) + 1):
        cursor.seek(number)
        graph = cursor.graph
        assert check_nodes(graph, graph) + check_structure(graph).beyond(hazards) == [], number
        assert_results(run(graph, inputs=case.inputs), case.expected, 1e-4, 1e-4)
        seen.append(dict(graph.nodes))
    for step in reversed(trace.steps):
        counts = GraphCounts(cursor.graph)
        assert (step.nodes, step.kernels) == (counts.nodes, counts.kernels)
        cursor.seek(step.number - 1)
        assert cursor.graph.nodes == seen[step.number - 1]


@pytest.mark.parametrize("kind", [RandomGraph, RandomNetwork])
@pytest.mark.parametrize("seed", SEEDS)
def test_text_reads_back_as_the_same_graph_and_can_be_optimised_again(seed, kind):
    case = kind(seed)
    trace = trace_of(case.text)
    for step in (0, "adam-fusion", "last"):
        again = graph_of(to_text(trace.graph_at(step)))
        assert to_text(graph_of(to_text(again))) == to_text(again)
        assert GraphCounts(again).kernels == GraphCounts(trace.graph_at(step)).kernels
        assert_results(run(again, inputs=case.inputs), case.expected, 1e-4, 1e-4)
    second = optimize(again)
    assert second.problems == []
    assert_results(run(second.graph_at(), inputs=case.inputs), case.expected, 1e-4, 1e-4)


def test_the_graphs_exercise_every_rule():
    traces = [trace_of(RandomGraph(seed).text, fast_math=True) for seed in range(40)]
    applied = {rule for trace in traces for rule in rules_applied(trace)}
    assert applied >= {"adam", "adam-weight-decay", "const-mul", "mul-zero", "merge-duplicate", "cut-kernel"}


def test_the_networks_exercise_the_rules_for_layers():
    applied = {rule for seed in range(40) for rule in rules_applied(trace_of(RandomNetwork(seed).text))}
    folds = {"transpose-into-product", "fold-padding", "fold-batch-norm", "fold-scale", "fold-shift"}
    assert applied >= {*folds, "fuse-attention", "join-epilogue"}


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_a_network_runs_rightly_on_each_device(seed, device):
    case = RandomNetwork(seed)
    trace = trace_of(case.text)
    for step in (0, "last"):
        assert_results(run(trace.graph_at(step), device, case.inputs), case.expected, 1e-4, 1e-4)


def test_the_same_input_gives_the_same_trace_in_every_process(pytestconfig):
    script = (
        "from tests.support import trace_of; from tests.support_random import RandomGraph\n"
        "for seed in range(8): trace = trace_of(RandomGraph(seed).text); print(trace.steps, trace.passes)"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=pytestconfig.rootpath, env=os.environ | {"PYTHONHASHSEED": salt}
        )
        for salt in "12"
    )
    assert b"Step(" in first
    assert first == second
