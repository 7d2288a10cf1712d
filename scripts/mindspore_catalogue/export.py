"""Exports cases with MindSpore, and saves its own results beside them. It runs in MindSpore's environment.

    python -m mindspore_catalogue.export FOLDER

It reads the names of the cases' folders from standard input. Each folder gets `case.json`, and if MindSpore can run the
case on a CPU, `model.mindir` and `expected.npz`. A case that crashes MindSpore ends the process, and stays marked so.
"""

import ast
import importlib.util
import json
import sys
import zlib
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from mindspore_catalogue.catalogue import INPUTS, NOT_BATCHED, Case, all_cases

# Graph mode compiles a cell from its source file, so each case is written to one.
_MODULE = """\
import mindspore as ms
from mindspore import Parameter, Tensor, mint, nn, ops
F = mint.nn.functional

class Net(nn.Cell):
    def __init__(self, {inputs}):
        super().__init__()
        {members}

    def construct(self, {inputs}):
        {body}

class Loss(nn.Cell):
    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.net = net

    def construct(self, {inputs}, sens):
        result = self.net({inputs})
        first = result[0] if isinstance(result, (tuple, list)) else result
        return (first * sens).sum()

class Gradient(nn.Cell):
    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.loss = Loss(net)
        self.weights = ms.ParameterTuple(net.trainable_params())
        self.grad = ops.GradOperation(get_all=True, get_by_list=len(self.weights) > 0)

    def construct(self, {inputs}, sens):
        if len(self.weights) > 0:
            return self.grad(self.loss, self.weights)({inputs}, sens)
        return self.grad(self.loss)({inputs}, sens)
"""
_TOLERANCES = {"float16": 1e-2, "float32": 2e-4}


class _Members(ast.NodeTransformer):
    """Moves the making of layers, primitives and parameters out of `construct`, into members of the cell."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = ast.unparse(node.func)
        if not (isinstance(node.func, ast.Name | ast.Attribute) and _is_class(callee)):
            return self.generic_visit(node)
        member = f"self.member{len(self.lines)}"
        self.lines.append(f"{member} = {ast.unparse(node)}")
        return ast.parse(member, mode="eval").body


def _is_class(name: str) -> bool:
    *modules, last = name.split(".")
    return last[0].isupper() and all(part.isidentifier() for part in modules)


def _module_of(case: Case, folder: Path) -> Any:
    members = _Members()
    *statements, result = (ast.unparse(each) for each in members.visit(ast.parse(case.code)).body)
    indent = "\n        "
    source = _MODULE.format(
        inputs=", ".join(case.input_names),
        members=indent.join(members.lines),
        body=indent.join([*statements, f"return {result}"]),
    )
    path = folder / "net.py"
    path.write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(f"case_{folder.name}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _flattened(value: Any) -> list[np.ndarray]:
    if isinstance(value, tuple | list):
        return [array for item in value for array in _flattened(item)]
    return [value.asnumpy().copy() if isinstance(value, ms.Tensor) else np.asarray(value)]


def _randomise(net: nn.Cell, random: np.random.Generator) -> None:
    """A layer's default weights, such as a bias of 0, would hide mistakes."""
    for name, parameter in net.parameters_and_names():
        if parameter.dtype == ms.float32:
            values = (
                random.uniform(0.5, 1.5, parameter.shape) if "var" in name else random.normal(0, 0.5, parameter.shape)
            )
            parameter.set_data(ms.Tensor(values, ms.float32))


def _training_step(case: Case, inputs: list[ms.Tensor], random: np.random.Generator) -> nn.Cell:
    net = nn.SequentialCell(nn.Dense(4, 5), nn.Tanh(), nn.Dense(5, 4))
    _randomise(net, random)
    with_loss = nn.WithLossCell(net, nn.MSELoss())
    made = eval(case.code, {"ms": ms, "nn": nn, "net": net, "with_loss": with_loss, "w": net.trainable_params()})
    step = nn.TrainOneStepCell(with_loss, made) if isinstance(made, nn.Optimizer) else made
    step.set_train()
    step(*(ops.flip(each, (0, 1)) for each in inputs))  # so that the optimiser's state is not all zeros
    return step


def _cell_of(case: Case, folder: Path, inputs: list[ms.Tensor], random: np.random.Generator) -> nn.Cell:
    """For a gradient, it adds to `inputs` the weights with which the result is summed."""
    if case.mode == "step":
        return _training_step(case, inputs, random)
    module = _module_of(case, folder)
    net = module.Net(*(ms.Tensor(each.asnumpy().copy()) for each in inputs))
    _randomise(net, random)
    net.set_train(case.mode == "train")
    if not case.is_gradient:
        return net
    result = _flattened(net(*inputs))[0]
    if result.dtype.kind != "f" or not (net.trainable_params() or any(each.is_floating_point() for each in inputs)):
        raise _NoGradient
    inputs.append(ms.Tensor(random.standard_normal(result.shape).astype(result.dtype)))
    return module.Gradient(net)


class _NoGradient(Exception):
    pass


def _as_exported(case: Case, inputs: list[ms.Tensor]) -> list[ms.Tensor]:
    if case.mode != "dynamic":
        return inputs
    fixed = {position for position, name in enumerate(case.input_names) if name in NOT_BATCHED}
    return [
        each if position in fixed or not each.ndim else ms.Tensor(shape=[None, *each.shape[1:]], dtype=each.dtype)
        for position, each in enumerate(inputs)
    ]


def export(case: Case, folder: Path) -> dict[str, Any]:
    """Returns what goes into case.json."""
    random = np.random.default_rng(zlib.crc32(case.title.encode()))
    inputs = [ms.Tensor(INPUTS[name](random)) for name in case.input_names]
    cell = _cell_of(case, folder, inputs, random)
    arrays = {f"in/{position}": each.asnumpy().copy() for position, each in enumerate(inputs)}
    before = {parameter.name: parameter.asnumpy().copy() for parameter in cell.get_parameters()}
    ms.export(cell, *_as_exported(case, inputs), file_name=str(folder / "model"), file_format="MINDIR")
    (folder / "model.mindir").chmod(0o644)
    arrays |= {f"out/{position}": array for position, array in enumerate(_flattened(cell(*inputs)))}
    for parameter in cell.get_parameters():
        if not np.array_equal(parameter.asnumpy(), before[parameter.name]):
            arrays[f"state/{parameter.name}"] = parameter.asnumpy()
    np.savez(folder / "expected.npz", **arrays)
    is_half = "level" in case.code or "O3" in case.code or any(each.dtype == np.float16 for each in arrays.values())
    tolerance = _TOLERANCES["float16" if is_half else "float32"]
    return {"outcome": "exported", "rtol": tolerance, "atol": tolerance}


def main() -> None:
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_device("CPU")
    cases = {case.folder_name: case for case in all_cases()}
    for name in sys.stdin.read().split():
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        facts = {"about": cases[name].title, "mindspore": ms.__version__, "outcome": "failed", "error": "it crashed"}
        (folder / "case.json").write_text(json.dumps(facts))
        del facts["error"]
        try:
            facts |= export(cases[name], folder)
        except _NoGradient:
            facts["outcome"] = "no gradient"
        except Exception as error:
            facts["error"] = " ".join(str(error).split())[:400]
        (folder / "case.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    main()
