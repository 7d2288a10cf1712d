"""Times the diff of a model against altered copies of itself.

python scripts/benchmark_diff.py MODEL [MODEL ...]
"""

import argparse
import random
import time
from collections.abc import Callable
from pathlib import Path

from gkviewer.analysis.counts import is_counted
from gkviewer.api import optimize
from gkviewer.formats.loading import load
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import TensorType

EDITS = 100


def shuffled(graph: Graph) -> Graph:
    """With every node renumbered and renamed."""
    ids = dict(zip(graph.nodes, random.Random(0).sample(range(len(graph)), len(graph)), strict=True))
    nodes = (
        node.changed(id=ids[node.id], inputs=tuple(ids[source] for source in node.inputs), name=f"v{ids[node.id]}")
        for node in graph
    )
    return Graph(nodes, graph.format)


def edited(graph: Graph) -> Graph:
    """With an Identity put after some of its nodes."""
    graph = graph.copy()
    sites = [node.id for node in graph if is_counted(node) and isinstance(node.type, TensorType)]
    for id in random.Random(0).sample(sites, min(EDITS, len(sites))):
        new = graph[id].changed(id=graph.new_id(), op="Identity", inputs=(id,), attrs={}, file_op=None)
        for user in [graph[user] for user in graph.users(id)]:
            graph.put(user.id, user.changed(inputs=tuple(new.id if source == id else source for source in user.inputs)))
        graph.put(new.id, new)
    return graph


CASES: dict[str, Callable[[Graph], Graph]] = {
    "renamed and shuffled": shuffled,
    f"the same, with {EDITS} insertions": lambda graph: shuffled(edited(graph)),
    "optimised": lambda graph: optimize(graph).graph_at(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    for path in parser.parse_args().models:
        graph = load(path)
        for title, alter in CASES.items():
            other = alter(graph)
            start = time.perf_counter()
            diff = diff_graphs(graph, other)
            seconds = time.perf_counter() - start
            print(
                f"{path.name}, {title}: {seconds:.2f} s, {len(diff.trace.steps):,} steps, {diff.as_json()}", flush=True
            )


if __name__ == "__main__":
    main()
