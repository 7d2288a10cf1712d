"""Writing `.gk`: whole, so that it reads back, or in brief for the text view."""

import json
import keyword
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gkviewer.formats.gk.reader import NAMED_VALUES
from gkviewer.formats.gk.weights import StoredTensor
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor, number_text
from gkviewer.ir.types import TOKEN, DType, ForeignType, TensorType, TupleType, Type
from gkviewer.ops.operator import Kind, operator_of

BRIEF_ELEMENTS = 6


def to_text(graph: Graph, stored: Mapping[int, StoredTensor] | None = None) -> str:
    """The whole graph. `stored` are the nodes whose values lie in a file beside the text."""
    variables = variable_names(graph)
    functions: dict[str, list[str]] = {MAIN: []}
    # Inputs come first, since their order in the text is their position.
    for node in sorted(graph.order(), key=_place):
        line = line_of(node, variables, stored=stored.get(node.id) if stored else None)
        functions.setdefault(node.function, []).append(line)
    lines = functions.pop(MAIN)
    for number, (function, body) in enumerate(functions.items()):
        plain = _is_plain(function) and not function.startswith("function_")
        lines += ["", "", f"def {function if plain else f'function_{number}'}():"]
        if not plain:  # its real name is its docstring
            lines.append(f"    {_literal(function)}")
        lines += [f"    {line}" for line in body]
    return "\n".join(lines) + "\n"


def _place(node: Node) -> tuple[int, int]:
    return (0, node.attrs["position"]) if node.op == "Input" else (1, node.op == "Output")


def variable_names(nodes: Iterable[Node]) -> dict[int, str]:
    """A node keeps its own name where that is a free identifier. Others get their id, which no step changes."""
    stems = {node.id: _stem(node) for node in nodes}
    uses = Counter(stem for stem, own in stems.values() if own)
    names = {id: stem for id, (stem, own) in stems.items() if own and uses[stem] == 1}
    taken = set(names.values())
    for id in stems.keys() - names.keys():
        names[id] = f"{stems[id][0]}_{id}"
        while names[id] in taken:
            names[id] += "_"
    return names


def _stem(node: Node) -> tuple[str, bool]:
    name = re.sub(r"\W", "_", node.name, flags=re.ASCII) if node.op in ("Input", "Parameter") else node.name
    name = f"p{name}" if name[:1].isdigit() else name
    return (name, True) if _is_plain(name) else (node.op.lower(), False)


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name not in NAMED_VALUES


def line_of(node: Node, variables: Mapping[int, str], brief: bool = False, stored: StoredTensor | None = None) -> str:
    """One node as a statement. In brief, long values are left out, and so are names and scopes."""
    variable = variables[node.id]
    arguments = [variables[source] for source in node.inputs]
    attrs = dict(node.attrs)
    if node.op in ("Const", "Parameter") and "value" in attrs:
        value = attrs.pop("value")
        arguments.append(_stored_text(stored) if stored else tensor_text(value, brief))
    keywords = _written_attrs(node, attrs, brief) | _written_labels(node, variable, brief)
    arguments += [f"{key}={_literal(value)}" for key, value in keywords.items()]
    call = f"{node.op}({', '.join(arguments)})"
    if node.op == "Output":
        return call
    typed = operator_of(node).kind in (Kind.SOURCE, Kind.CONTROL, Kind.OPAQUE) or isinstance(node.type, TensorType)
    return f"{variable}: {_type_text(node.type)} = {call}" if typed and node.op != "Token" else f"{variable} = {call}"


def _written_attrs(node: Node, attrs: dict[str, Any], brief: bool) -> dict[str, Any]:
    """Those that a reader could not work out."""
    if node.op == "Opaque" and not brief:
        return {"settings": list(attrs.items())} if attrs else {}
    if node.op == "Output" and not brief:
        return attrs
    if node.op == "Input":
        return {key: value for key, value in attrs.items() if key != "position"}
    defaults = operator_of(node).complete({})
    return {key: value for key, value in attrs.items() if key not in defaults or defaults[key] != value}


def _written_labels(node: Node, variable: str, brief: bool) -> dict[str, Any]:
    labels = {"kernel": node.kernel, "launch": node.launch}
    if node.op == "Opaque" or not brief:
        labels["file_op"] = node.file_op
    if not brief:
        implied_name = "output" if node.op == "Output" else variable
        labels["name"] = None if node.name == implied_name else node.name
        labels["scope"] = node.scope or None
    return {key: value for key, value in labels.items() if value is not None}


def _stored_text(place: StoredTensor) -> str:
    return f"Stored({_literal(place.file)}, offset={place.offset}, digest={_literal(place.digest)})"


def tensor_text(tensor: Tensor, brief: bool = True) -> str:
    if brief and tensor.in_file:
        return "..."
    dtype = tensor.type.dtype
    if tensor.uniform is not None or tensor.type.size == 0:
        return number_text(tensor.uniform if tensor.uniform is not None else 0, dtype)
    if brief and tensor.type.size > BRIEF_ELEMENTS:
        return "..."
    return _nested(np.asarray(tensor.array(), float if dtype.is_float else None).tolist(), dtype)


def _nested(value: Any, dtype: DType) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_nested(item, dtype) for item in value)}]"
    return number_text(value, dtype)


def _type_text(type_: Type) -> str:
    if isinstance(type_, TensorType):
        dims = (dim if isinstance(dim, str) and _is_plain(dim) else _literal(dim) for dim in type_.shape)
        return f"{type_.dtype}[{', '.join(dims)}]"
    if isinstance(type_, TupleType):
        items = ", ".join(map(_type_text, type_.items))
        return f"({items},)" if len(type_.items) == 1 else f"({items})"
    if isinstance(type_, ForeignType):
        return _literal(type_.name)
    return "token" if type_ == TOKEN else "unknown"


def _literal(value: Any) -> str:
    if isinstance(value, DType) and value.is_narrow:
        return repr(value.value)
    if isinstance(value, DType):
        return value.value
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False) if value.isprintable() else repr(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return repr(value)
