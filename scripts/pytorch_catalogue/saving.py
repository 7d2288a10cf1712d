"""Saving a program as a case: `model.pt2`, and PyTorch's own results in `expected.npz`."""

import copy
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, SymIntArgument
from torch.utils._pytree import tree_leaves

_FOLDER = re.compile(r'(?<=File ")(?:[^"]*/site-packages/|[^"]*/)')


def as_array(value: Any) -> np.ndarray:
    """bfloat16 is widened, since an .npz cannot hold it."""
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    tensor = value.detach().resolve_conj().resolve_neg()
    return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy().copy()


def eager_values(module: torch.nn.Module, program: ExportedProgram, inputs: Sequence[Any]) -> dict[str, np.ndarray]:
    """Runs a copy of the module itself, and gives its inputs, its results and whatever it changed."""
    module, inputs = copy.deepcopy((module, inputs))
    user_specs = [spec for spec in program.graph_signature.input_specs if spec.kind is InputKind.USER_INPUT]
    names = [spec.arg.name for spec in user_specs]
    pairs = zip(names, tree_leaves(inputs), strict=True)
    tensors = {name: value for name, value in pairs if isinstance(value, torch.Tensor)}
    values = {f"in/{name}": as_array(value) for name, value in tensors.items()}
    leaves = zip(user_specs, tree_leaves(inputs), strict=True)
    values |= {f"in/{spec.arg.name}": as_array(value) for spec, value in leaves if isinstance(spec.arg, SymIntArgument)}
    state = tensors | dict(module.named_parameters()) | dict(module.named_buffers())
    before = {name: as_array(value) for name, value in state.items()}

    results = [result for result in tree_leaves(module(*inputs)) if result is not None]
    values |= {f"out/{position}": as_array(result) for position, result in enumerate(results)}
    for name, value in state.items():
        if value.shape == before[name].shape and as_array(value).tobytes() != before[name].tobytes():
            values[f"state/{name}"] = as_array(value)
    return values


def save_program(program: ExportedProgram, path: Path) -> None:
    """Without its example inputs, which are a pickle, and with no folder of this machine in its source lines."""
    program.example_inputs = None
    graphs = (module.graph for module in program.graph_module.modules() if isinstance(module, torch.fx.GraphModule))
    for node in (node for graph in graphs for node in graph.nodes):
        node.meta.pop("from_node", None)
        if trace := node.meta.get("stack_trace"):
            node.meta["stack_trace"] = _FOLDER.sub("", trace)
    torch.export.save(program, path)


def save_case(folder: Path, program: ExportedProgram, runs: Sequence[dict[str, np.ndarray]], **facts: Any) -> None:
    """`case.json` is written last, so a folder that has it is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    save_program(program, folder / "model.pt2")
    for number, values in enumerate(runs):
        np.savez_compressed(folder / f"expected{f'_{number + 1}' if number else ''}.npz", **values)
    (folder / "case.json").write_text(json.dumps(facts))


def save_both_forms(
    folder: Path, module: torch.nn.Module, input_sets: Sequence[tuple[Any, ...]], dynamic_shapes: Any = None
) -> None:
    """Saves the default export in `folder`, and its decomposition into Core ATen beside that."""
    traced, example = copy.deepcopy((module, input_sets[0]))
    program = torch.export.export(traced, example, dynamic_shapes=dynamic_shapes)
    runs = [eager_values(module, program, inputs) for inputs in input_sets]
    save_case(folder, program, runs)
    save_case(folder.with_name(f"{folder.name}_core"), program.run_decompositions(), runs)
