"""Disguised copies of graphs, and what must hold of every diff."""

import random
from collections import Counter

from gkviewer.analysis.counts import GraphCounts
from gkviewer.analysis.verify import verify
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.ir.graph import Graph
from gkviewer.ir.tensor import Tensor
from gkviewer.trace.trace import Cursor

CONSTANTS = ("Const", "Literal", "Token", "Function")


def disguised(graph, seed, keep_parameter_names=False):
    """The same graph with other ids, names, scopes, functions and kernel labels."""
    ids = dict(zip(graph.nodes, random.Random(seed).sample(range(len(graph)), len(graph)), strict=True))
    labels = {None: None, "": ""}

    def label(name):
        return labels.setdefault(name, f"{'qwxz'[len(labels) % 4]}{len(labels)}")

    def copy(node):
        attrs = node.attrs
        if node.op == "Function":
            attrs = {"target": label(attrs["target"])}
        if node.op == "Output" and attrs.get("names"):
            attrs = {"names": tuple(f"result{place}" for place in range(len(node.inputs)))}
        name = node.name if keep_parameter_names and node.op == "Parameter" else f"v{ids[node.id]}"
        groups = {key: label(getattr(node, key)) for key in ("function", "kernel", "launch")}
        inputs = tuple(ids[source] for source in node.inputs)
        return node.changed(id=ids[node.id], inputs=inputs, attrs=attrs, name=name, scope="other", source="", **groups)

    return Graph(map(copy, graph), graph.format)


def counts(diff):
    return diff.changed, diff.removed, diff.added


def essence(graph):
    """Each operator with all that it is computed from, and each kernel, whatever the ids and names."""
    hashes, kernels = {}, {}
    for node in graph.order():
        is_end = node.op in ("Input", "Output", "Function")
        settings = {
            key: value.array().tobytes() if isinstance(value, Tensor) else value
            for key, value in node.attrs.items()
            if not is_end and key != "seed"
        }
        hashes[node.id] = hash((node.op, str(node.type), repr(sorted(settings.items())), *map(hashes.get, node.inputs)))
        kernels.setdefault(node.kernel, []).append(hashes[node.id])
    operators = Counter(hashes[node.id] for node in graph if node.op not in CONSTANTS)
    return operators, Counter(tuple(sorted(members)) for label, members in kernels.items() if label)


def assert_well_formed(trace):
    """Every step is valid and counted truly, makes no id twice, and can be undone."""
    cursor, seen = Cursor(trace), set(trace.graph.nodes)
    for step in trace.steps:
        assert all(cursor.graph.nodes.get(id) == old for id, (old, _) in step.edit.items()), step.subject
        assert all(id in cursor.graph for id in step.matched)
        made = {id for id, (old, _) in step.edit.items() if old is None}
        assert seen.isdisjoint(made)
        seen |= made
        cursor.seek(step.number)
        graph, counts = cursor.graph, GraphCounts(cursor.graph)
        assert verify(graph) == [], (step.number, step.subject)
        functions = {node.function for node in graph if node.op == "Output"}
        assert {node.attrs["target"] for node in graph if node.op == "Function"} <= functions
        assert {node.function for node in graph} == functions
        assert (step.nodes, step.kernels) == (counts.nodes, counts.kernels)
        assert step.subject and step.note
    cursor.seek(0)
    assert cursor.graph.nodes == trace.graph.nodes


def checked_diff(a, b):
    diff = diff_graphs(a, b)
    assert_well_formed(diff.trace)
    assert essence(diff.trace.graph_at()) == essence(b)
    assert any(counts(diff)) == bool(diff.trace.steps)
    return diff
