"""PyTorch and JAX as contenders. On a GPU, both run from CUDA graphs, as gkviewer does."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernel_benchmark.contenders import Contender, Entries, clocked
from kernel_benchmark.libraries import Arrays
from kernel_benchmark.workloads import EPSILON, RATE, Values, Workload

TORCH_COMPILE = "torch.compile"
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_graph_min_graph_size=1")
_CACHE = tempfile.TemporaryDirectory()  # so that a first compile is one
os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", _CACHE.name)


def torch_peers(workload: Workload, arrays: Values, on_gpu: bool) -> Entries:
    def made(prepare: Callable[[Values], Callable[[], Values]]) -> Contender:
        import torch

        given = {name: torch.tensor(array, device="cuda" if on_gpu else "cpu") for name, array in arrays.items()}
        wait = torch.cuda.synchronize if on_gpu else lambda: None
        run = prepare(given)
        start = time.perf_counter()
        first = run()
        wait()
        seconds = time.perf_counter() - start
        results = {name: value.detach().cpu().numpy().copy() for name, value in first.items()}
        return Contender(clocked(_captured(run) if on_gpu else run, wait), results, seconds)

    yield TORCH_COMPILE, partial(made, partial(_compiled, workload))
    yield "PyTorch's own", partial(made, partial(_torchs_own, workload))


def _torch_step(workload: Workload) -> Callable[[Values], Values]:
    """The workload as it is written, operator by operator."""
    import torch

    xp = Arrays(torch)
    xp.batch_norm = lambda x, scale, offset: torch.nn.functional.batch_norm(x, None, None, scale, offset, True)

    def step(given: Values) -> Values:
        results = workload.compute(xp, given)
        return results | {name: given[name].copy_(results[name]) for name in workload.state}

    return step


def _compiled(workload: Workload, given: Values) -> Callable[[], Values]:
    import torch

    torch.compiler.reset()
    return partial(torch.compile(_torch_step(workload), dynamic=False, fullgraph=True), given)


def _captured(run: Callable[[], Values]) -> Callable[[], object]:
    import torch

    side = torch.cuda.Stream()
    graph = torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            run()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        results = run()
    return lambda: (graph.replay(), run, results)  # which keeps the tensors that the graph uses alive


def _torchs_own(workload: Workload, given: Values) -> Callable[[], Values]:
    """Its fused operators where it has them. Its Adam corrects for bias, so updated weights are not checked."""
    import torch
    from torch.nn import functional

    kind = workload.kind
    x = given.get("x")
    if kind.startswith("GELU"):
        return lambda: {"y": functional.gelu(x + given["bias"], approximate="tanh")}
    if kind == "LayerNorm":
        return lambda: {"y": functional.layer_norm(x + given["skip"], x.shape[-1:], given["scale"], given["offset"])}
    if kind == "softmax":
        return lambda: {"y": torch.softmax(torch.add(given["mask"], x, alpha=0.125), -1)}
    if not workload.state:
        return partial(_torch_step(workload), given)
    weights = {name[2:]: given[name].requires_grad_() for name in workload.state if name[0] == "p"}
    optimiser = torch.optim.Adam(
        weights.values(), RATE, eps=1e-6, fused=True, capturable=given[workload.state[0]].is_cuda
    )

    def update() -> Values:
        results = {"loss": _torchs_loss(given, **workload.facts)} if workload.facts else {}
        gradients = torch.autograd.grad(results["loss"], list(weights.values())) if results else None
        for number, (name, weight) in enumerate(weights.items()):
            weight.grad = gradients[number] if gradients else given[f"g_{name}"]
        optimiser.step()
        return {name: value.detach() for name, value in results.items()}

    return update


def _torchs_loss(given: Values, batch: int, length: int, width: int, heads: int, layers: int) -> Any:
    import torch
    from torch.nn import functional

    def linear(x: Any, name: str) -> Any:
        return torch.addmm(given[f"p_{name}_bias"], x, given[f"p_{name}_weight"])

    def norm(x: Any, name: str) -> Any:
        return functional.layer_norm(x, [width], given[f"p_{name}_weight"], given[f"p_{name}_bias"], EPSILON)

    x = given["x"]
    for n in range(layers):
        normed = norm(x, f"{n}_norm1")
        q, k, v = (linear(normed, f"{n}_{name}").view(batch, length, heads, -1).swapaxes(1, 2) for name in "qkv")
        x = x + linear(functional.scaled_dot_product_attention(q, k, v).swapaxes(1, 2).reshape(-1, width), f"{n}_o")
        x = x + linear(functional.gelu(linear(norm(x, f"{n}_norm2"), f"{n}_up"), approximate="tanh"), f"{n}_down")
    return functional.mse_loss(x, given["target"])


def jax_peers(workload: Workload, arrays: Values, on_gpu: bool) -> Entries:
    def made() -> Contender:
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")  # f32 products in f32, as the others' are
        given = {
            name: jax.device_put(array, jax.devices("gpu" if on_gpu else "cpu")[0]) for name, array in arrays.items()
        }
        state = [given.pop(name) for name in workload.state]
        latest = {}

        def step(state: list[Any], inputs: list[Any]) -> tuple[list[Any], Values]:
            values = dict(zip([*given, *workload.state], [*inputs, *state], strict=True))
            results = workload.compute(Arrays(jax.numpy), values)
            return [results.pop(name) for name in workload.state], results

        function = jax.jit(step, donate_argnums=0)
        inputs = list(given.values())
        start = time.perf_counter()

        def run() -> None:
            nonlocal state, latest
            state, latest = function(state, inputs)

        def wait() -> None:
            jax.block_until_ready((state[-1:], latest))

        run()
        wait()
        seconds = time.perf_counter() - start
        results = latest | dict(zip(workload.state, state, strict=True))
        return Contender(clocked(run, wait), {name: np.array(value) for name, value in results.items()}, seconds)

    yield "jax.jit", made
