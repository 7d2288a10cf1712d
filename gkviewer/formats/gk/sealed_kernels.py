"""How files record that a kernel is the expansion of a sealed operator: by a label such as `FusedAdam_12`."""

from collections import Counter

from gkviewer.ir.graph import Graph
from gkviewer.ops import OPERATORS


def sealed_op_named_by(kernel: str | None) -> str | None:
    """The sealed operator whose expansion would get this label, if there is one."""
    operator = OPERATORS.get(kernel.rpartition("_")[0]) if kernel else None
    return operator.name if operator and operator.sealed else None


def restore_seals(graph: Graph) -> None:
    """Sets `sealed_op` in a graph that was read from text.

    Anyone may write such a label, so the kernel must also make as many writes as the operator does.
    """
    labelled = [node for node in graph.nodes.values() if node.kernel]
    writes = Counter(node.kernel for node in labelled if node.op == "Assign")
    for node in labelled:
        op = sealed_op_named_by(node.kernel)
        if op and writes[node.kernel] == len(OPERATORS[op].writes):
            graph.put(node.id, node.changed(sealed_op=op))
