"""Calls that are not recursive, replaced by their function's body."""

from collections.abc import Sequence
from functools import cache, partial

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.match_result import subject_of
from gkviewer.rewrite.rules import Guard, Refusal, describe_rule

MAX_INLINED_NODES = 50_000
"""How many more nodes it may copy than the graph has. Calls that are left over still run."""
NOT_RECURSIVE = Guard(
    "not-recursive", "The function does not call itself, directly or through others.", fixed="inlining would never end"
)
INLINE = describe_rule("inline-call", "A call → the body of its function", "exact", [NOT_RECURSIVE])


def callee(graph: Graph, node: Node) -> tuple[str, list[int]] | None:
    """The function that a value is sure to be, and the arguments that are already bound to it."""
    arguments: list[int] = []
    while node.op == "Partial":
        arguments[:0] = node.inputs[1:]
        node = graph[node.inputs[0]]
    return (node.attrs["target"], arguments) if node.op == "Function" else None


def _referenced(graph: Graph, function: str) -> set[str]:
    sources = (graph[id] for node in graph.body(function) for id in node.inputs)
    return {source.attrs["target"] for source in sources if source.op == "Function"}


def is_recursive(graph: Graph, function: str) -> bool:
    reached = set[str]()
    pending = [function]
    while pending:
        found = _referenced(graph, pending.pop()) - reached
        reached |= found
        pending += found
    return function in reached


def fits(graph: Graph, function: str, arguments: Sequence[int]) -> bool:
    """Whether the call is well formed, and nothing outside the function looks into it."""
    body = [node for node in graph.body(function) if operator_of(node).kind is not Kind.SOURCE or node.op == "Input"]
    closed = all(graph[user].function == function for node in body for user in graph.users(node.id))
    return closed and len(graph.of_op("Input", function)) == len(arguments)


def inline_body(editor: Editor, call: Node, function: str, arguments: Sequence[int]) -> None:
    graph = editor.graph
    (output,) = graph.of_op("Output", function)
    copies = {node.id: arguments[node.attrs["position"]] for node in graph.of_op("Input", function)}
    for node in graph.order(output.inputs):
        if node.function == function and node.id not in copies:
            inputs = (copies.get(source, source) for source in node.inputs)
            copies[node.id] = editor.clone(node, inputs, function=call.function, kernel=None)
    results = [copies.get(source, source) for source in output.inputs]
    result = results[0] if len(results) == 1 else editor.add("MakeTuple", results, call)
    editor.retire(
        id for id in (call.id, *call.inputs) if operator_of(graph[id]).kind is Kind.CONTROL and id not in arguments
    )
    editor.replace_uses(call.id, result)
    editor.unpack(result)


def _run(driver: Driver) -> None:
    graph = driver.graph
    budget = len(graph) + MAX_INLINED_NODES
    recursive = cache(partial(is_recursive, graph))
    # The main graph's calls come first, so that the rest of a body is usually gone before it is reached.
    pending = [node.id for node in graph if node.op == "Call"]
    pending.sort(key=lambda id: (graph[id].function != MAIN, id), reverse=True)
    while pending and budget > 0:
        call = graph.nodes.get(pending.pop())
        if call is None or not (found := callee(graph, graph[call.inputs[0]])):
            continue
        function, bound = found
        arguments = [*bound, *call.inputs[1:]]
        if recursive(function):
            driver.decline(
                INLINE, NOT_RECURSIVE, Refusal(f"{function} calls itself, so it runs as a loop", call), [call.id]
            )
        elif fits(graph, function, arguments):
            budget -= len(graph.body(function))
            first_new = graph.new_id()
            with driver.step(INLINE, subject_of(graph, call), [call.id]) as editor:
                inline_body(editor, call, function, arguments)
            made = range(graph.new_id(), first_new, -1)
            pending += [id for id in made if id in graph and graph[id].op == "Call"]


PASS = Pass("inline", "Replaces calls that are not recursive with their function's body.", _run, (INLINE,))
