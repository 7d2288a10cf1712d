"""The JSON of an exported program, as plain objects: graphs, nodes, their arguments, and the types of their values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gkviewer.formats.pytorch.symbolic_sizes import parsed_size
from gkviewer.ir.types import UNKNOWN, Dim, DType, ForeignType, TensorType, Type

DTYPES = {
    1: DType.U8,
    2: DType.I8,
    3: DType.I16,
    4: DType.I32,
    5: DType.I64,
    6: DType.F16,
    7: DType.F32,
    8: DType.F64,
    12: DType.BOOL,
    13: DType.BF16,
    28: DType.U16,
    29: DType.F8E4M3,
    30: DType.F8E5M2,
    31: DType.F8E4M3UZ,
    32: DType.F8E5M2UZ,
    33: DType.F8E8M0,
    34: DType.U32,
    35: DType.U64,
}
_COMPLEX_PARTS = {9: DType.F16, 10: DType.F32, 11: DType.F64}
"""A complex tensor is read as real pairs, along an extra last axis, which is how PyTorch stores it."""
_DENSE_LAYOUT = 7
_SCALAR_TABLES = {"sym_int_values": DType.I64, "sym_float_values": DType.F64, "sym_bool_values": DType.BOOL}


@dataclass(frozen=True, slots=True)
class Name:
    """An argument that is a value of the graph: a tensor, or a number that only a run tells."""

    text: str


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements lie in its storage, counted in elements. Dynamic sizes are those of the example."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @property
    def runs(self) -> list[tuple[int, int]]:
        """Each axis's size and stride, with neighbours joined where that is possible. No reshape changes them."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.sizes, self.strides, strict=True):
            if size == 1:
                continue
            outer = runs.pop()[0] if runs and runs[-1][1] == size * stride else 1
            runs.append((outer * size, stride))
        return runs

    @property
    def axes_in_memory(self) -> list[int]:
        """From the outermost to the innermost."""
        return sorted(range(len(self.sizes)), key=lambda axis: -self.strides[axis])

    @property
    def is_dense(self) -> bool:
        """Whether it would be contiguous with its axes in that order."""
        order = self.axes_in_memory
        sizes = tuple(self.sizes[axis] for axis in order)
        return Layout(sizes, tuple(self.strides[axis] for axis in order), self.offset).is_contiguous

    @property
    def is_contiguous(self) -> bool:
        return 0 in self.sizes or [stride for _, stride in self.runs] in ([], [1])


@dataclass(frozen=True)
class FileNode:
    """One call of an operator."""

    target: str
    """Such as `aten.add.Tensor`."""
    name: str
    arguments: list[tuple[str, Any]]
    """Each one's name and value. The arguments of a higher-order operator have empty names."""
    results: list[Name | None]
    """With lists of results flattened."""
    metadata: Mapping[str, str]


class FileGraph:
    """The program's main graph, or one that a higher-order operator holds."""

    def __init__(self, content: Mapping[str, Any]) -> None:
        self._content = content
        self.inputs = [argument_value(each) for each in content["inputs"]]
        self.outputs = [argument_value(each) for each in content["outputs"]]

    @cached_property
    def nodes(self) -> list[FileNode]:
        return [_node(each) for each in self._content["nodes"]]

    @cached_property
    def used(self) -> set[Name]:
        """The values that a node or an output reads."""
        return set(names_in([self.outputs, *(value for node in self.nodes for _, value in node.arguments)]))

    def type_of(self, name: Name) -> Type:
        if meta := self._content["tensor_values"].get(name.text):
            return tensor_type(meta)
        for table, dtype in _SCALAR_TABLES.items():
            if name.text in self._content.get(table, ()):
                return TensorType(dtype, ())
        return UNKNOWN

    @cached_property
    def complex_values(self) -> set[Name]:
        """The values that are complex tensors."""
        stated = self._content["tensor_values"]
        return {Name(name) for name, meta in stated.items() if meta["dtype"] in _COMPLEX_PARTS}

    def layout_of(self, name: Name) -> Layout | None:
        meta = self._content["tensor_values"].get(name.text)
        return layout(meta) if meta else None


def tensor_type(meta: Mapping[str, Any]) -> TensorType | ForeignType:
    if meta.get("layout", _DENSE_LAYOUT) != _DENSE_LAYOUT:
        return ForeignType("sparse tensor")
    if meta["dtype"] in _COMPLEX_PARTS:
        return TensorType(_COMPLEX_PARTS[meta["dtype"]], (*map(_dim, meta["sizes"]), 2))
    if meta["dtype"] not in DTYPES:
        return ForeignType("unknown dtype")
    return TensorType(DTYPES[meta["dtype"]], tuple(map(_dim, meta["sizes"])))


def layout(meta: Mapping[str, Any]) -> Layout | None:
    """None if a size depends on values, so that the example gave it none."""
    try:
        sizes = tuple(map(_example_size, meta["sizes"]))
        strides = tuple(map(_example_size, meta["strides"]))
        offset = _example_size(meta["storage_offset"])
    except (KeyError, TypeError):
        return None
    if meta["dtype"] in _COMPLEX_PARTS:
        return Layout((*sizes, 2), (*(2 * stride for stride in strides), 1), 2 * offset)
    return Layout(sizes, strides, offset)


def _dim(size: Mapping[str, Any]) -> Dim:
    return int(size["as_int"].__index__()) if "as_int" in size else parsed_size(size["as_expr"]["expr_str"])


def _example_size(size: Mapping[str, Any]) -> int:
    return int(size["as_int"] if "as_int" in size else size["as_expr"]["hint"]["as_int"])


def names_in(value: Any) -> Iterator[Name]:
    if isinstance(value, Name):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from names_in(item)


def argument_value(argument: Mapping[str, Any]) -> Any:
    """An argument is an object whose only key says what it holds."""
    ((kind, content),) = argument.items()
    match kind:
        case "as_none":
            return None
        case "as_tensor" | "as_custom_obj":
            return Name(str(content["name"]))
        case "as_name":
            return Name(str(content))
        case "as_tensors":
            return [Name(str(each["name"])) for each in content]
        case "as_nested_tensors":
            return [argument_value({"as_tensors": each}) for each in content]
        case "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor":
            return argument_value(content)
        case "as_sym_ints" | "as_sym_floats" | "as_sym_bools" | "as_optional_tensors":
            return [argument_value(each) for each in content]
        case "as_float":  # which is text if it is not finite
            return float(content)
        case "as_complex":
            return complex(float(content["real"]), float(content["imag"]))
        case "as_floats":
            return [float(each) for each in content]
        case "as_scalar_type":
            return DTYPES.get(content) or ("complex" if content in _COMPLEX_PARTS else "unknown dtype")
        case "as_device":
            return str(content["type"])
        case "as_graph":
            return FileGraph(content["graph"])
    return content


def _node(content: Mapping[str, Any]) -> FileNode:
    target = content["target"].removeprefix("torch.ops.")
    arguments = [(str(each["name"]), argument_value(each["arg"])) for each in content["inputs"]]
    results: list[Name | None] = []
    for result in map(argument_value, content["outputs"]):
        results += [each if isinstance(each, Name) else None for each in (result if type(result) is list else [result])]
    name = content.get("name") or next((result.text for result in results if result), target)
    return FileNode(target, str(name), arguments, results, content.get("metadata") or {})
