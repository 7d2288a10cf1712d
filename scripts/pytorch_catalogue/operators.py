"""Calls of every ATen operator that PyTorch's own test samples (OpInfo) reach, forwards and backwards."""

import contextlib
import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pytorch_catalogue.saving import eager_values, save_case

aten = torch.ops.aten
CALLS_PER_OPERATOR = 24
_SAMPLES_PER_DTYPE = {torch.float32: 60, torch.int64: 6, torch.bool: 3, torch.float16: 3, torch.uint8: 2}
_MOST_ELEMENTS = 4000


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [leaf for leaf in tree_leaves(self) if isinstance(leaf, torch.Tensor)]

    def copied(self) -> "Call":
        return tree_map_only(torch.Tensor, lambda x: x.detach().clone(memory_format=torch.contiguous_format), self)


class _Recorder(TorchDispatchMode):
    """Keeps one call of each operator for each set of types and settings."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: dict[OpOverload, dict[str, Call]] = defaultdict(dict)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = Call(args, kwargs or {})
        is_plain = all(x.layout is torch.strided and x.numel() <= _MOST_ELEMENTS for x in call.tensors)
        key = str(tree_map_only(torch.Tensor, lambda x: (x.dtype, x.shape), call)) if is_plain else ""
        is_new = key and key not in self.calls[operator] and len(self.calls[operator]) < 20 * CALLS_PER_OPERATOR
        copy = call.copied() if is_new else None
        result = operator(*call.args, **call.kwargs)
        if copy:
            self.calls[operator][key] = copy
        return result


def _run_sample(recorder: _Recorder, info: Any, sample: Any) -> None:
    """With autograd, PyTorch decomposes many operators. In inference mode they arrive whole, as in a default export."""
    with contextlib.suppress(Exception), recorder, torch.inference_mode():
        info.op(sample.input, *sample.args, **sample.kwargs)
    with contextlib.suppress(Exception), recorder:
        results = tree_leaves(info.op(sample.input, *sample.args, **sample.kwargs))
        results = [result for result in results if getattr(result, "requires_grad", False)]
        torch.autograd.backward(results, [torch.randn_like(result) for result in results])
    if info.inplace_variant:
        with contextlib.suppress(Exception), recorder, torch.no_grad():
            info.inplace_variant(sample.input.clone(), *sample.args, **sample.kwargs)


def _unreached_calls() -> Iterator[tuple[OpOverload, Call]]:
    """For the Core ATen operators that no sample calls by that name."""
    for x in (torch.randn(3, 4), torch.randint(-9, 9, (5,)), torch.randn(2, 3).half()):
        for number in (2, -1.5):
            for name in ("add", "sub", "mul", "div", "fmod", "remainder", "fill"):
                yield getattr(aten, name).Scalar, Call((x, number), {})
            for mode in (None, "floor", "trunc"):
                yield aten.div.Scalar_mode, Call((x, number), {"rounding_mode": mode})
    for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
        yield getattr(aten, name).Scalar, Call((torch.randint(-9, 9, (5,)), 6), {})
        yield getattr(aten, name).Scalar, Call((torch.randn(5) > 0, True), {})
    x = torch.randn(3, 4, 5)
    yield aten.atan2.out, Call((x, x.flip(0)), {"out": torch.zeros_like(x)})
    for source in (x.flip(0), x[0].half(), torch.tensor(3)):
        yield aten.copy.default, Call((x, source), {})
    for dim, start, end, step in ((0, 1, None, 1), (1, None, -1, 2), (-1, -4, 99, 3), (2, 3, 3, 1), (0, None, None, 1)):
        yield aten.slice_scatter.default, Call((x, -aten.slice(x, dim, start, end, step), dim, start, end, step), {})
    yield aten.sym_numel.default, Call((x,), {})
    yield aten.sym_size.int, Call((x, -1), {})
    yield aten.sym_stride.int, Call((x, 1), {})
    yield aten.sym_storage_offset.default, Call((x,), {})
    yield aten.sym_is_contiguous.default, Call((x,), {})
    yield aten.rand.default, Call(([3, 4],), {})
    yield aten.randperm.default, Call((7,), {})
    vectors = [torch.rand(4) + 0.5 for _ in range(4)]
    yield aten._native_batch_norm_legit_no_training.default, Call((x, *vectors, 0.1, 1e-5), {})
    yield aten._native_batch_norm_legit_no_training.default, Call((x, None, None, *vectors[2:], 0.1, 1e-3), {})
    yield aten._native_batch_norm_legit.no_stats, Call((x, *vectors[:2], True, 0.1, 1e-5), {})
    yield aten._native_batch_norm_legit.no_stats, Call((x, None, None, True, 0.1, 1e-5), {})
    yield aten.native_dropout.default, Call((x, 0.3, False), {})
    yield aten.native_dropout.default, Call((x, 0.3, True), {})


def _recorded_calls() -> dict[OpOverload, list[Call]]:
    from torch.testing._internal.common_methods_invocations import op_db

    recorder = _Recorder()
    for info, (dtype, count) in itertools.product(op_db, _SAMPLES_PER_DTYPE.items()):
        if not info.supports_dtype(dtype, "cpu"):
            continue
        needs_gradient = dtype is torch.float32 and info.supports_autograd
        with contextlib.suppress(Exception):
            for sample in itertools.islice(info.sample_inputs("cpu", dtype, requires_grad=needs_gradient), count):
                _run_sample(recorder, info, sample)
    calls = defaultdict(list, {operator: list(found.values()) for operator, found in recorder.calls.items()})
    for operator, call in _unreached_calls():
        calls[operator].append(call)
    return calls


class _Calls(torch.nn.Module):
    """Makes each call on its own inputs."""

    def __init__(self, name: str, calls: Sequence[Call]) -> None:
        super().__init__()
        self.name = name
        self.calls = calls

    def forward(self, *tensors: torch.Tensor) -> list[Any]:
        _, packet, overload = self.name.split(".")
        operator = getattr(getattr(aten, packet), overload)
        remaining = iter(tensors)
        calls = tree_map_only(torch.Tensor, lambda _: next(remaining), self.calls)
        results = [operator(*call.args, **call.kwargs) for call in calls]
        numbers = (float, int, torch.SymFloat, torch.SymInt, torch.SymBool)
        return tree_map_only(numbers, lambda x: torch.scalar_tensor(x, dtype=torch.float64), results)


def _exported(operator: OpOverload, calls: Sequence[Call]) -> tuple[Any, dict[str, Any]]:
    module = _Calls(str(operator), calls)
    inputs = tuple(tensor for call in calls for tensor in call.tensors)
    # What asks for a size stays in the program only if that size is dynamic.
    sizes = tuple([torch.export.Dim.DYNAMIC] * tensor.dim() for tensor in inputs)
    dynamic_shapes = (sizes,) if str(operator).startswith("aten.sym_") else None
    program = torch.export.export(module, tuple(tensor.clone() for tensor in inputs), dynamic_shapes=dynamic_shapes)
    values = eager_values(module, program, inputs)
    with contextlib.suppress(Exception):
        wide = eager_values(module, program, [x.double() if x.is_floating_point() else x for x in inputs])
        values |= {f"float64/{key}": value for key, value in wide.items() if key.startswith("out/")}
    return program, values


def _can_export(operator: OpOverload, call: Call) -> bool:
    try:
        _exported(operator, [call])
    except Exception:
        return False
    return True


def _is_complex(call: Call) -> bool:
    dtypes = (leaf.dtype if isinstance(leaf, torch.Tensor) else leaf for leaf in tree_leaves(call))
    return any(isinstance(dtype, torch.dtype) and dtype.is_complex for dtype in dtypes)


def _save(folder: Path, operator: OpOverload, calls: list[Call]) -> None:
    real = [call for call in calls if not _is_complex(call)] or calls
    chosen = random.Random(0).sample(real, min(len(real), CALLS_PER_OPERATOR))
    try:
        program, values = _exported(operator, chosen)
    except Exception:
        chosen = [call for call in chosen[: CALLS_PER_OPERATOR // 2] if _can_export(operator, call)]
        program, values = _exported(operator, chosen)
    if not chosen:
        raise ValueError("PyTorch can export none of its calls")
    is_undefined = "empty" in str(operator)
    is_random = torch.Tag.nondeterministic_seeded in operator.tags
    varies = is_random and not _same_values(values, _exported(operator, chosen)[1])
    is_core = torch.Tag.core in operator.tags
    save_case(folder, program, [values], calls=len(chosen), core=is_core, types_only=is_undefined or varies)


def _same_values(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return first.keys() == second.keys() and all(first[key].tobytes() == second[key].tobytes() for key in first)


def exporters() -> Iterator[tuple[str, Callable[[Path], None]]]:
    """Each operator's name, and what saves its calls in a folder. Core ATen's come first."""
    calls = {operator: found for operator, found in _recorded_calls().items() if operator.namespace == "aten" and found}
    for operator in sorted(calls, key=lambda each: (torch.Tag.core not in each.tags, str(each))):
        yield str(operator), partial(_save, operator=operator, calls=calls[operator])
