"""Seeded searches. GKVIEWER_TEST_SEEDS lengthens them."""

import os
import random
from pathlib import Path

import pytest

from gkviewer.api import optimize
from gkviewer.formats.loading import load
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.runtime.inputs.files import read_npz
from tests.support import assert_results, graph_of, run
from tests.support_diff import assert_well_formed, checked_diff, counts, disguised
from tests.support_random import RandomGraph

SEEDS = range(int(os.environ.get("GKVIEWER_TEST_SEEDS", 4)))
CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
MODELS = sorted([*CORPUS.glob("*/*/model.mindir"), *CORPUS.glob("*/*/model.onnx")])
LAYER = ("Tanh({x})", "Mul({x}, half)", "Softmax({x}, axes=[0])", "Add({x}, shared)", "Neg({x})", "Sub({x}, {start})")
EDITS = {"remove": (0, 1, 0), "insert": (0, 0, 1), "replace": (0, 1, 1), "setting": (1, 0, 0)}


def layers(count, edits=()):
    """Identical layers with no weights, so that only its place tells a node from its like."""
    lines, edits = ["x: f32[4, 4] = Input()", "shared: f32[4, 4] = Input()", "half: f32[] = Const(0.5)"], dict(edits)
    value = "x"
    for layer in range(count):
        start = value
        for place, call in enumerate(LAYER):
            edited = {
                None: [call],
                "remove": [],
                "insert": [call, "Maximum({x}, half)"],
                "replace": [call.replace(call.partition("(")[0], "Minimum" if "," in call else "Abs")],
                "setting": [call.replace("axes=[0]", "axes=[1]")],
            }
            for each in edited[edits.get((layer, place))]:
                lines.append(f"n{len(lines)} = {each.format(x=value, start=start)}")
                value = f"n{len(lines) - 1}"
    return graph_of("\n".join([*lines, f"Output({value})"]))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_disguised_copy_is_no_change_at_any_stage_of_the_pipeline(seed):
    trace = optimize(graph_of(RandomGraph(seed).text))
    for graph in (trace.graph, trace.graph_at()):
        diff = diff_graphs(graph, disguised(graph, seed))
        assert (counts(diff), diff.trace.steps) == ((0, 0, 0), [])


@pytest.mark.parametrize("seed", SEEDS)
def test_edits_planted_among_identical_layers_are_one_small_step_each(seed):
    pick, edits = random.Random(seed), {}
    for layer in sorted(pick.sample(range(0, 40, 2), 5)):
        kind = pick.choice(list(EDITS))
        edits[layer, 2 if kind == "setting" else pick.choice([0, 1, 3, 4])] = kind
    diff = checked_diff(layers(40), disguised(layers(40, edits), seed))
    assert counts(diff) == tuple(map(sum, zip(*map(EDITS.get, edits.values()), strict=True)))
    names = {"remove": "remove", "insert": "add", "replace": "replace", "setting": "change"}
    assert [step.rule.name for step in diff.trace.steps] == [names[kind] for kind in edits.values()]
    assert max(len(step.edit) for step in diff.trace.steps) <= 3


@pytest.mark.parametrize("seed", SEEDS)
def test_every_step_between_two_stages_of_the_pipeline_runs_and_the_last_is_the_second(seed):
    case = RandomGraph(seed, actions=15)
    trace, pick = optimize(graph_of(case.text)), random.Random(seed)
    a, b = (trace.graph_at(pick.randint(0, len(trace.steps))) for _ in range(2))
    diff = checked_diff(a, disguised(b, seed, keep_parameter_names=True))
    results = [run(diff.trace.graph_at(step), inputs=case.inputs) for step in range(len(diff.trace.steps) + 1)]
    assert_results(results[-1], run(b, inputs=case.inputs), rtol=0, atol=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_edges_moved_at_random_never_leave_a_cycle_on_the_way(seed):
    pick = random.Random(seed)
    operators = [pick.choice(["Add", "Sub", "Mul", "Tanh", "Neg"]) for _ in range(30)]
    wishes = [[pick.randrange(max(0, place - 4), place) if place else -1 for _ in range(2)] for place in range(30)]

    def graph(order):
        lines, known = ["x: f32[3] = Input()"], {}
        for place in order:
            operands = [known.get(wish) or pick.choice(["x", *known.values()]) for wish in wishes[place]]
            arity = 1 if operators[place] in ("Tanh", "Neg") else 2
            lines.append(f"n{place} = {operators[place]}({', '.join(operands[:arity])})")
            known[place] = f"n{place}"
        return graph_of("\n".join([*lines, "Output(n29, n20, n9)"]))

    order = list(range(30))
    for _ in range(3):
        order.insert(pick.randrange(30), order.pop(pick.randrange(30)))
    checked_diff(graph(range(30)), graph(order))


@pytest.mark.parametrize("seed", SEEDS)
def test_unrelated_graphs_have_a_well_formed_diff(seed):
    a, b = (graph_of(RandomGraph(each, actions=12).text) for each in (seed, seed + 1000))
    diff = diff_graphs(a, b)
    assert_well_formed(diff.trace)
    assert diff.trace.passes[0].nodes == diff_graphs(b, b).same


@pytest.mark.thorough
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.parent.name)
def test_each_model_of_the_corpus_against_its_disguise_and_its_optimised_form(path):
    graph = load(path)
    assert counts(diff_graphs(graph, disguised(graph, 0))) == (0, 0, 0)
    if len(graph) < 1000:
        optimised, numbers = optimize(graph).graph_at(), path.parent / "expected.npz"
        for a, b in ((graph, optimised), (optimised, graph)):
            trace = checked_diff(a, disguised(b, 1, keep_parameter_names=True)).trace
            if numbers.exists():
                inputs = read_npz(numbers)
                halfway, last = (run(trace.graph_at(len(trace.steps) // part), inputs=inputs) for part in (2, 1))
                assert [key for key in last if key.startswith("out/") and key not in halfway] == []
                assert_results(last, run(b, inputs=inputs), rtol=0, atol=0)
