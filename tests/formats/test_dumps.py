"""MindSpore's own `.ir` dumps, against its exports of the same models and the results that it computed."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from gkviewer.analysis.counts import GraphCounts, is_counted, obstacles
from gkviewer.api import GkError, load, optimize
from gkviewer.formats.gk.writer import to_text
from gkviewer.runtime.inputs.feeds import prepare_feeds
from tests.support import CORPUS, assert_results, assert_sound, run

DUMPS = CORPUS.parent / "mindspore_dumps"
SHARED = Path(__file__).parents[3] / "shared" / "corpus" / "mindspore"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the whole corpus is not beside the checkout")


def structure(graph):
    """Each operator with all that it depends on. Constants go by type, since a dump rounds or elides their values."""
    prints = {}
    for node in graph.order():
        if is_counted(node):
            own = node.shown_op, node.type, repr(sorted(node.attrs.items()))
        elif node.op == "Const" or node.name.startswith("elided_"):
            own = node.type
        else:
            own = node.name if node.op == "Parameter" else node.attrs.get("position")
        prints[node.id] = hash((own, *(prints[source] for source in node.inputs)))
    return Counter((node.shown_op, prints[node.id]) for node in graph if is_counted(node))


def real_values(dump, case):
    """The case's weights and inputs. The back end reorders inputs, so they go by name where the names agree."""
    export, expected = load(case / "model.mindir"), np.load(case / "expected.npz")
    names = {node.name for node in dump if node.op in ("Input", "Parameter")}
    values = {node.name: node.attrs["value"].array() for node in export.of_op("Parameter") if node.name in names}
    for node in export.of_op("Input"):
        position = node.attrs["position"]
        values[node.name if node.name in names else str(position)] = expected[f"in/{position}"]
    return values


def assert_gives_mindspores_results(graph, case):
    facts, expected = json.loads((case / "case.json").read_text()), np.load(case / "expected.npz")
    results = run(graph, inputs=real_values(graph, case))
    wanted = {name: expected[name] for name in expected if not name.startswith("in/")}
    assert_results({name: results[name] for name in wanted}, wanted, facts["rtol"], facts["atol"])


@pytest.mark.parametrize("case", ["bn_train", "control_flow_v1"])
def test_a_validate_dump_is_the_exported_graph(case):
    assert structure(load(DUMPS / f"{case}_validate.ir")) == structure(load(CORPUS / case / "model.mindir"))


@pytest.mark.parametrize(
    ("case", "stage"),
    [
        ("adam_single", "graph_build"),
        ("adam_single_v1", "abstract_specialize"),
        ("arith", "before_opt_a"),
        ("bn_train", "validate"),
        ("control_flow_v1", "validate"),
        ("layernorm_softmax_v1", "splitter"),
    ],
)
def test_on_the_real_weights_a_dump_gives_mindspores_results_before_and_after_our_passes(case, stage):
    trace = optimize(load(DUMPS / f"{case}_{stage}.ir"))
    assert trace.problems == []
    for step in (0, "last"):
        assert_gives_mindspores_results(trace.graph_at(step), CORPUS / case)


def test_our_passes_simplify_all_that_mindspores_did():
    def work_per_result(graph):
        results = graph[graph.output.inputs[0]].inputs
        return [Counter(node.op for node in graph.order([id]) if is_counted(node)) for id in results]

    trace = optimize(load(DUMPS / "arith_before_opt_a.ir"), fast_math=True)
    ours, theirs = work_per_result(trace.graph_at()), work_per_result(load(DUMPS / "arith_after_opt_a.ir"))
    assert len(ours) == 12
    assert all(mine <= other for mine, other in zip(ours, theirs, strict=True))
    assert_sound(trace)


def test_graph_kernels_are_labels():
    graph = load(DUMPS / "layernorm_softmax_v1_splitter.ir")
    kernels = {node.kernel: [graph[id].shown_op for id in graph.members_of(node.kernel)] for node in graph}
    assert kernels["Add_Rsqrt_Mul_Mul_Add_split_1"] == ["Add", "Rsqrt", "Mul", "Mul", "Add"]
    assert kernels["Sub_Square_fusion_1"] == ["Sub", "Mul"]
    assert len(kernels.keys() - {None}) == 6
    assert {node.function for node in graph} == {""}
    assert not {"Call", "Opaque"} & GraphCounts(graph).ops.keys()


def test_weights_are_made_up_and_valid_through_calls():
    graph = load(DUMPS / "adam_single_v1_abstract_specialize.ir")
    assert sorted(prepare_feeds(graph).made_up) == ["grad", "m", "v", "w"]
    assert all(np.isfinite(array).all() for array in run(graph).values())


def test_an_untyped_dump_traces_and_does_not_run():
    graph = load(DUMPS / "adam_single_v1_symbol_resolve.ir")
    root = next(node for node in graph if node.file_op == "S-Prim-Sqrt")
    assert (root.op, graph[root.inputs[0]].file_op) == ("Opaque", "S-Prim-add")
    trace = optimize(graph)
    assert trace.problems == [] and not any(record.failure for record in trace.passes)
    assert obstacles(graph) == ["it was dumped before MindSpore inferred types"]
    with pytest.raises(GkError, match="before MindSpore inferred types; open a later dump"):
        run(graph)


@pytest.mark.parametrize("name", ["arith_before_opt_a.ir", "layernorm_softmax_v1_splitter.ir"])
def test_crlf_and_a_bom_read_the_same(name, tmp_path):
    (copy := tmp_path / name).write_text((DUMPS / name).read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert list(load(copy)) == list(load(DUMPS / name))


@needs_shared
@pytest.mark.thorough
def test_every_validate_dump_of_the_corpus_is_its_export():
    paths = sorted(SHARED.glob("*/dump/*_validate_*.ir"))
    assert paths
    for path in paths:
        assert structure(load(path)) == structure(load(path.parents[1] / "model.mindir")), path


@needs_shared
@pytest.mark.thorough
def test_every_dump_of_the_corpus_loads_traces_and_gives_mindspores_results():
    checked = 0
    for path in sorted(SHARED.rglob("*.ir")):
        graph, case = load(path), SHARED / path.relative_to(SHARED).parts[0]
        trace = optimize(graph)
        assert trace.problems == [] and not any(record.failure for record in trace.passes), path
        assert to_text(graph)
        is_whole = not obstacles(graph) and not any(node.name.startswith("elided_") for node in graph)
        if is_whole and (case / "expected.npz").exists():
            assert_gives_mindspores_results(graph, case)
            checked += 1
    assert checked > 250
