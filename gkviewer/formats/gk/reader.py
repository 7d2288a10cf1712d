"""Reading `.gk`, the text form. It is Python syntax, parsed with `ast` and never executed."""

import ast
import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from gkviewer.formats.builder import GraphBuilder
from gkviewer.formats.gk.number_lists import decoded, without_long_lists
from gkviewer.formats.gk.sealed_kernels import restore_seals
from gkviewer.formats.gk.weights import StoredTensor, stored_tensor
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import (
    ELEMENTS_LIMIT,
    MAX_ELEMENTS,
    MAX_RANK,
    PLAIN_DTYPES,
    TOKEN,
    UNKNOWN,
    Dim,
    DType,
    ForeignType,
    TensorType,
    TupleType,
    Type,
    compatible,
)
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Expr, Ref, operator_of
from gkviewer.ops.structure import BY_VALUE, PICKLED
from gkviewer.support.errors import GkError, IllTyped
from gkviewer.support.text import no_such, one_line

MAX_BYTES = 100_000_000
"""Of the text that needs a syntax tree, which is all but its long lists of numbers."""
LABELS = ("name", "scope", "kernel", "launch", "file_op")
NAMED_VALUES: dict[str, Any] = {"inf": math.inf, "nan": math.nan} | {dtype.value: dtype for dtype in PLAIN_DTYPES}

# Python has no empty subscript, so `f32[]` becomes `f32[()]`, except in strings and comments.
_SCALAR_TYPE = re.compile(rf"""#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\b({"|".join(DType)})\[\s*\]""")


def read_gk(path: Path) -> Graph:
    try:
        return parse(path.read_text(encoding="utf-8-sig"), path)
    except UnicodeDecodeError:
        raise GkError("this is not UTF-8 text, which a .gk file must be") from None


def split_within_limit(source: str) -> tuple[str, dict[int, str]]:
    """As `without_long_lists`, for a text that is not too large to parse."""
    rest, lists = without_long_lists(source)
    _require_parsable(rest)
    return rest, lists


def _require_parsable(text: str) -> None:
    if len(text) > MAX_BYTES:
        raise GkError(f"it is larger than {MAX_BYTES // 10**6} MB, which is the limit for .gk text")


def parse(source: str, path: Path | None = None) -> Graph:
    source, lists = split_within_limit(source)
    source = _SCALAR_TYPE.sub(lambda found: f"{found[1]}[()]" if found[1] else found[0], source)
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
        return _Parser(path, lists).read(module)
    except SyntaxError as error:
        raise GkError(f"line {error.lineno or 1}: this is not .gk text: {error.msg}") from None
    except ValueError as error:
        raise GkError(f"this is not .gk text: {error}") from None
    except (RecursionError, MemoryError):
        raise GkError(
            "an expression is nested too deeply for Python's parser, whose limit is 200; give its parts names"
        ) from None


class _Parser:
    """Builds a graph from the syntax tree of a `.gk` file, one statement at a time."""

    def __init__(self, path: Path | None, lists: dict[int, str]) -> None:
        self._path = path
        self._lists = lists
        self._builder = GraphBuilder("gk", path)
        self._names: dict[str, Node] = {}
        self._lines: dict[int, int] = {}
        self._positions = 0

    def read(self, module: ast.Module) -> Graph:
        functions = [statement for statement in module.body if isinstance(statement, ast.FunctionDef)]
        self._read_body(
            [statement for statement in module.body if not isinstance(statement, ast.FunctionDef)], "the graph"
        )
        known = {MAIN}
        outer = self._names
        for function in functions:
            self._builder.function = ast.get_docstring(function, clean=False) or function.name
            if self._builder.function in known:
                raise GkError(f"line {function.lineno}: {function.name} is defined twice")
            known.add(self._builder.function)
            self._names = dict(outer)
            self._read_body(function.body, function.name)
        self._check_references(known)
        restore_seals(self._builder.graph)
        return self._builder.graph

    def _read_body(self, statements: list[ast.stmt], title: str) -> None:
        self._positions = 0
        outputs = 0
        for statement in statements:
            try:
                node = self._statement(statement)
            except GkError as error:
                raise GkError(f"line {statement.lineno}: {error}") from None
            if node:
                self._lines[node.id] = statement.lineno
                outputs += node.op == "Output"
        if outputs != 1:
            cause = "has more than one Output(...)" if outputs else "has no Output(...): is the file cut short?"
            raise GkError(f"{title} {cause}")

    def _check_references(self, functions: set[str]) -> None:
        graph = self._builder.graph
        suspects = [node for node in graph if node.op == "Function" or operator_of(node).writes]
        outputs = [node.id for node in graph if node.op == "Output"] if suspects else []
        live = {node.id for node in graph.order(outputs)}
        for node in suspects:
            line = f"line {self._lines[node.id]}: " if node.id in self._lines else ""
            if node.op == "Function" and node.attrs.get("target") not in functions - {MAIN}:
                raise GkError(f"{line}there is no function {node.attrs.get('target')!r}")
            if operator_of(node).writes and node.id not in live:
                raise GkError(f"{line}nothing in Output depends on this {node.op}, so it would never run; add a Depend")

    def _statement(self, statement: ast.stmt) -> Node | None:
        match statement:
            case ast.Expr(ast.Constant(str())):
                return None
            case ast.Expr(ast.Call(ast.Name("Output")) as call):
                return self._call(call, "output", None)
            case ast.Assign([ast.Name(name)], ast.Call() as call):
                return self._define(name, call, None)
            case ast.AnnAssign(ast.Name(name), annotation, ast.Call() as call):
                return self._define(name, call, _type(annotation))
        if any(isinstance(part, ast.BinOp) for part in ast.walk(statement)):
            raise GkError("arithmetic is written as calls, such as `y = Add(Mul(x, 2), 1)`")
        raise GkError("expected `name = Operator(...)` or `Output(...)`")

    def _define(self, name: str, call: ast.Call, stated: Type | None) -> Node:
        if name in self._names:
            raise GkError(f"{name} is defined twice")
        self._names[name] = node = self._call(call, name, stated)
        return node

    def _call(self, call: ast.Call, name: str, stated: Type | None) -> Node:
        op = call.func.id if isinstance(call.func, ast.Name) else one_line(ast.unparse(call.func), 40)
        if op not in OPERATORS:
            raise GkError(no_such("operator", op, OPERATORS))
        attrs = _keywords(call)
        labels = {"name": name} | {key: str(attrs.pop(key)) for key in LABELS if key in attrs}
        if op == "Opaque":
            attrs = _opaque_attrs(attrs)
        if op in ("Const", "Parameter", "Input"):
            return self._source(op, call, attrs, stated, labels)
        inputs = self._inputs(call.args)
        if op == "Dynamic" and not (attrs.get("op") in list(OPERATORS) and isinstance(attrs.get("settings"), list)):
            raise GkError('expected Dynamic(..., op="Operator", settings=["attribute", ...])')
        if op == "Output":
            attrs["names"] = _output_names(attrs, inputs)
        inferred = self._builder.result_type(op, inputs, attrs)
        if stated and not compatible(stated, inferred):
            raise GkError(f"{name} is declared {stated}, but {op} gives {inferred}")
        return self._builder.add(op, inputs, attrs, stated if stated and inferred == UNKNOWN else inferred, **labels)

    def _source(
        self, op: str, call: ast.Call, attrs: dict[str, Any], stated: Type | None, labels: dict[str, str]
    ) -> Node:
        unknown = attrs.keys() - {"Input": {"replicated", BY_VALUE}, "Parameter": {PICKLED}}.get(op, set())
        if unknown or len(call.args) > 1 or (op == "Const" and not call.args) or (op == "Input" and call.args):
            forms = {"Const": "Const(value)", "Parameter": "Parameter() or Parameter(value)", "Input": "Input()"}
            raise GkError(f"expected {forms[op]}")
        if call.args:
            value = self._weight(labels["name"], call.args[0], stated)
            return self._builder.add(op, (), {"value": value}, value.type, **labels)
        if stated is None:
            raise GkError(f"{op}() needs a type, as in `x: f32[4, 8] = {op}()`")
        if op == "Input":
            attrs["position"] = self._positions
            self._positions += 1
        if isinstance(stated, TensorType) and self._builder.function == MAIN:
            dims = (f"{labels['name']}_{axis}" if dim is None else dim for axis, dim in enumerate(stated.shape))
            stated = TensorType(stated.dtype, tuple(dims))
        return self._builder.add(op, (), attrs, stated, **labels)

    def _weight(self, name: str, expression: ast.expr, stated: Type | None) -> Tensor:
        match expression:
            case ast.Constant(value) if value is Ellipsis and expression.lineno in self._lists:
                return _tensor(_long_list(self._lists.pop(expression.lineno)), stated)
            case ast.Call(ast.Name("Stored")):
                if not (isinstance(stated, TensorType) and stated.is_static):
                    raise GkError("a stored value needs a tensor type of known size")
                if self._path is None:
                    raise GkError("a stored value can be read only for a .gk that is itself in a file")
                return stored_tensor(self._path, name, stated, _place(expression))
        return _tensor(_value(expression), stated)

    def _inputs(self, args: list[ast.expr]) -> list[Node]:
        operands = [self._operand(arg) for arg in args]
        nodes = [operand for operand in operands if isinstance(operand, Node)]
        if len(nodes) == len(operands):
            return nodes
        siblings = list(map(Ref, nodes))
        return [
            operand
            if isinstance(operand, Node)
            else self._builder.constant(Expr.number(operand, siblings).attrs["value"])
            for operand in operands
        ]

    def _operand(self, arg: ast.expr) -> Node | float:
        if isinstance(arg, ast.Call):
            if isinstance(arg.func, ast.Name) and arg.func.id in ("Output", "Input", "Parameter"):
                raise GkError(f"{arg.func.id} needs a line of its own")
            return self._call(arg, "", None)
        if isinstance(arg, ast.Name) and arg.id in self._names:
            return self._names[arg.id]
        if isinstance(arg, ast.Name) and arg.id not in NAMED_VALUES:
            raise GkError(f"{arg.id} is not defined above this line")
        value = _value(arg)
        if not isinstance(value, int | float):
            raise GkError(f"an input must be a name, a call or a number, not {one_line(ast.unparse(arg), 40)}")
        return value


def _long_list(numbers: str) -> Any:
    if (value := decoded(numbers)) is not None:
        return value
    _require_parsable(numbers)
    try:
        return _value(ast.parse(numbers, mode="eval").body)
    except SyntaxError as error:
        raise GkError(f"this is not .gk text: {error.msg}") from None


def _place(call: ast.Call) -> StoredTensor:
    match [_value(argument) for argument in call.args], _keywords(call):
        case [str() as file], {"offset": int() as offset, "digest": str() as digest, **rest} if not rest:
            return StoredTensor(file, offset, digest)
    raise GkError('expected Stored("file", offset=64, digest="…")')


def _keywords(call: ast.Call) -> dict[str, Any]:
    if not call.keywords:
        return {}
    if any(keyword.arg is None for keyword in call.keywords):
        raise GkError("attributes must be written out, as in `axes=[1]`")
    return {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}


def _opaque_attrs(attrs: dict[str, Any]) -> dict[str, Any]:
    """An unknown operator's attributes can have any names, so they are written as `settings=[[name, value], …]`."""
    try:
        return {str(key): value for key, value in attrs.pop("settings", ())} | attrs
    except (TypeError, ValueError):
        raise GkError("settings must be a list of [name, value]") from None


def _output_names(attrs: dict[str, Any], inputs: list[Node]) -> tuple[str, ...] | None:
    names = attrs.get("names", [source.name or str(position) for position, source in enumerate(inputs)])
    if names is not None and not (isinstance(names, list) and len(names) == len(inputs)):
        raise GkError("Output needs one name for each result")
    return None if names is None else tuple(map(str, names))


def _value(expression: ast.expr) -> Any:
    match expression:
        case ast.Constant(None | int() | float() | str() as value):
            return value
        case ast.Name(name) if name in NAMED_VALUES:
            return NAMED_VALUES[name]
        case ast.UnaryOp(ast.USub(), operand) if isinstance(number := _value(operand), int | float):
            return -number
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
    raise GkError(f"{one_line(ast.unparse(expression), 40)} is not a plain value")


def _type(annotation: ast.expr) -> Type:
    match annotation:
        case ast.Name("token"):
            return TOKEN
        case ast.Name("unknown"):
            return UNKNOWN
        case ast.Constant(str() as name):
            return ForeignType(name)
        case ast.Tuple(items):
            return TupleType(tuple(map(_type, items)))
        case ast.Subscript(ast.Name(name), dims):
            if name not in list(DType):
                raise GkError(no_such("dtype", name, DType))
            shape = tuple(map(_dimension, dims.elts if isinstance(dims, ast.Tuple) else [dims]))
            if len(shape) > MAX_RANK:
                raise GkError(f"this type has {len(shape)} axes, and the limit is {MAX_RANK}")
            if math.prod(dim or 1 for dim in shape if isinstance(dim, int)) >= MAX_ELEMENTS:
                raise GkError(f"no tensor can be that large: the limit is {ELEMENTS_LIMIT}")
            return TensorType(DType(name), shape)
    raise GkError(f"{one_line(ast.unparse(annotation), 40)} is not a type such as f32[4, 8]")


def _dimension(expression: ast.expr) -> Dim:
    match expression:
        case ast.Name(symbol) | ast.Constant(str() as symbol):
            return symbol
        case ast.Constant(None):
            return None
        case ast.Constant(int() as size):
            return int(size)
    raise GkError(f"a dimension is a size, a name or None, not {one_line(ast.unparse(expression), 40)}")


def _tensor(value: Any, stated: Type | None) -> Tensor:
    try:
        array = np.array(value)
    except ValueError:
        raise GkError("the rows of this value differ in length") from None
    if array.dtype.kind not in "biuf":
        raise GkError("a value must be a number that fits 64 bits, or lists of them")
    if stated is None:
        stated = TensorType(DType.BOOL if array.dtype.kind == "b" else DType.F32, array.shape)
    if not isinstance(stated, TensorType) or not stated.is_static:
        raise IllTyped(f"a value needs a tensor type of known size, not {stated}")
    if stated.dtype is DType.U64 and all(type(n) is int and n >= 0 for n in np.array(value, object).flat):
        array = np.array(value, np.uint64)  # left to itself, NumPy makes floats of integers on both sides of 2^63
    with np.errstate(all="ignore"):
        data = array.astype(stated.dtype.numpy)
    if not stated.dtype.is_float and not np.array_equal(
        data.astype(array.dtype) if stated.dtype.is_narrow else data, array, equal_nan=True
    ):
        raise GkError(f"this value does not fit {stated.dtype}")
    if array.ndim and array.shape != stated.shape:
        raise GkError(f"the value has shape {list(array.shape)}, but the type is {stated}")
    return Tensor(stated, data)
