"""Bringing an ExportedProgram's notes up to date after an FX pass has edited its graph.

A pass seldom keeps each node's stated type, or the signature's output names, in step with its edits. PyTorch runs such
a program, but will not save it, or saves types that it no longer has. Import this only once PyTorch is imported.
"""

import copy
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any

torch: Any = import_module("torch")
_trees: Any = import_module("torch.utils._pytree")
_shapes: Any = import_module("torch.fx.experimental.symbolic_shapes")
_REGIONS = ("wrap_with_autocast", "wrap_with_set_grad_enabled")


def refreshed(program: Any) -> Any:
    """A copy whose nodes state the types that they have now. The weights are shared, and the program is untouched."""
    module = _copied(program.graph_module)
    inputs = _stated_inputs(module)
    with ExitStack() as stack:
        if mode := torch._guards.detect_fake_mode(inputs):
            stack.enter_context(mode)
            stack.enter_context(torch._dispatch.python.enable_python_dispatcher())
            if mode.shape_env:
                stack.enter_context(mode.shape_env.ignore_fresh_unbacked_symbols())
            _retype(module, *inputs)
    twin = copy.copy(program)
    twin._graph_module = module
    twin._graph_signature = _renamed(program.graph_signature, module.graph)
    return twin


def exported_again(program: Any) -> Any:
    """For a pass that has added what only exporting can lower: a tensor attribute, a method or a Python function."""
    arguments, keywords = program.example_inputs
    specs = program.graph_signature.input_specs
    pairs = zip(specs, _stated_inputs(program.graph_module), strict=True)
    stated = [value for spec, value in pairs if spec.kind.name == "USER_INPUT"]
    sizes = torch.export.ShapesCollection()
    for example, value in zip(_trees.tree_leaves((arguments, keywords)), stated, strict=True):
        if isinstance(example, torch.Tensor):
            open_axes = [axis for axis, size in enumerate(value.shape) if isinstance(size, torch.SymInt)]
            sizes[example] = dict.fromkeys(open_axes, torch.export.Dim.AUTO)
    return torch.export.export(program.module(check_guards=False), arguments, keywords, dynamic_shapes=sizes)


def _copied(module: Any) -> Any:
    """Copying renames a node that is called as one of Python's builtins is, such as `input`, so that is undone."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about PyTorch's own classes
        twin = copy.deepcopy(module)
    for node, original in zip(twin.graph.nodes, module.graph.nodes, strict=True):
        node.name = original.name
    return twin


def _stated_inputs(module: Any) -> list[Any]:
    return [node.meta.get("val") for node in module.graph.nodes if node.op == "placeholder"]


def _renamed(signature: Any, graph: Any) -> Any:
    """The signature, with the names of the nodes that are its inputs and outputs now."""

    def follow(specs: Sequence[Any], nodes: Sequence[Any]) -> list[Any]:
        if len(specs) != len(nodes):
            return list(specs)
        return [
            replace(spec, arg=replace(spec.arg, name=node.name)) if isinstance(node, torch.fx.Node) else spec
            for spec, node in zip(specs, nodes, strict=True)
        ]

    inputs = [node for node in graph.nodes if node.op == "placeholder"]
    outputs = next(node for node in reversed(graph.nodes) if node.op == "output").args[0]
    return type(signature)(follow(signature.input_specs, inputs), follow(signature.output_specs, outputs))


def _retype(module: Any, *inputs: Any) -> Any:
    """Runs the graph on tensors that have no data, notes each node's type, and returns the outputs."""
    given = iter(inputs)
    for node in module.graph.nodes:
        if node.op == "placeholder":
            _note(node, next(given))
        elif node.op == "call_function":
            try:
                _note(node, _called(module, node))
            except Exception:  # whatever the operator raises; saving objects if that leaves the node with no type
                continue
        elif node.op == "output":
            return torch.fx.node.map_arg(node.args[0], lambda source: source.meta.get("val"))
    return None


def _called(module: Any, node: Any) -> Any:
    def operand(source: Any) -> Any:
        if source.op != "get_attr":
            # An operator such as `t_` would change the stated value itself.
            return _trees.tree_map_only(torch.Tensor, torch.Tensor.detach, source.meta["val"])
        body = attrgetter(source.target)(module)
        if node.target.__name__ in _REGIONS:
            return partial(_retype, body)
        _retype(body, *_stated_inputs(body))
        return body

    arguments, keywords = torch.fx.node.map_arg((node.args, node.kwargs), operand)
    return node.target(*arguments, **keywords)


def _note(node: Any, value: Any) -> None:
    """A stated type that still holds is kept, since PyTorch knows more about its symbols than about new ones."""
    found = _trees.tree_leaves(value)
    stated = _trees.tree_leaves(node.meta.get("val", ()))
    if "val" not in node.meta or len(found) != len(stated) or not all(map(_still_holds, stated, found)):
        node.meta["val"] = value


def _still_holds(stated: Any, found: Any) -> bool:
    if not (isinstance(stated, torch.Tensor) and isinstance(found, torch.Tensor)):
        return type(stated) is type(found)
    if (stated.dtype, stated.ndim) != (found.dtype, found.ndim):
        return False
    if _shapes.free_unbacked_symbols(found):
        return True
    pairs = zip((*stated.shape, *stated.stride()), (*found.shape, *found.stride()), strict=True)
    return all(_shapes.statically_known_true(old == new) for old, new in pairs)
