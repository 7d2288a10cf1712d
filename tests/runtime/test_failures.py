"""Each way that a run can fail gives one clear message, and the next run works."""

import gc
import shutil
from dataclasses import replace

import numpy as np
import pytest

from gkviewer.backends import registry
from gkviewer.backends.cpu.backend import CpuBackend
from gkviewer.backends.cpu.compiler import CCompiler
from gkviewer.backends.cuda import cublas
from gkviewer.backends.cuda.backend import CudaBackend
from gkviewer.comparison.compare import compare_graphs
from gkviewer.runtime import program
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.run import build
from gkviewer.support.errors import GkError
from tests.support import assert_results, graph_of, run

GRAPH = graph_of("x: f32[2] = Input()\nflipped = Neg(x)\nOutput(flipped)")


def assert_runs(device):
    assert_results(run(GRAPH, device, {"x": [1, 2]}), {"out/flipped": [-1, -2]})


def spoil(patch, writer, old, new):
    write = getattr(program, writer)
    patch.setattr(
        program, writer, lambda schedule: replace(write(schedule), code=write(schedule).code.replace(old, new))
    )


@pytest.mark.parametrize(
    ("device", "writer", "old", "new", "message"),
    [
        ("cpu", "c_source", "-x_0", "-)", "the C compiler .* failed: .*error"),
        ("cpu", "c_source", "buffers[1]", "(void*)64", "the kernel flipped faulted on the CPU"),
        ("emulated", "cuda_source", "-x_0", "-)", "NVRTC could not compile a kernel"),
        pytest.param("gpu", "cuda_source", "-x_0", "-)", "NVRTC could not compile a kernel", marks=pytest.mark.gpu),
    ],
    indirect=["device"],
)
def test_a_bad_kernel(device, writer, old, new, message, monkeypatch):
    with monkeypatch.context() as patch:
        spoil(patch, writer, old, new)
        with pytest.raises(GkError, match=message):
            run(GRAPH, device)
    assert_runs(device)


def test_a_fault_on_a_helper_thread(monkeypatch):
    with monkeypatch.context() as patch:
        spoil(patch, "c_source", "buffers[1]", "(void*)64")
        with pytest.raises(GkError, match="faulted on the CPU"):
            run(graph_of("x: f32[1000000] = Input()\nOutput(Neg(x))"), "cpu")
    assert_runs("cpu")


@pytest.mark.gpu
def test_a_gpu_that_is_out_of_memory():
    pool = registry.open_device("gpu").cupy.get_default_memory_pool()
    limit = pool.get_limit()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + 2**20)
    try:
        with pytest.raises(GkError, match=r"the GPU is out of memory .* or --device cpu"):
            run(graph_of("x: f32[16777216] = Input()\nOutput(Neg(x))"), "gpu")
    finally:
        pool.set_limit(size=limit)
    assert_runs("gpu")


@pytest.mark.gpu
def test_cublas_keeps_no_freed_block_from_going_back_to_the_driver():
    device = CudaBackend()
    pool = device.cupy.get_default_memory_pool()
    gc.collect()
    device.release_memory()
    held_bytes = pool.total_bytes()
    with device.working():
        device.cupy.empty(4 * cublas.WORKSPACE_BYTES, np.uint8)  # freed at once, and kept by the pool
    graph = graph_of("x: f32[2, 2] = Input()\nOutput(MatMul(x, x))")
    (product,) = build(graph, prepare_feeds(graph, {"x": [[1, 2], [3, 4]]}), device).run().values()
    assert product.tolist() == [[7, 10], [15, 22]]
    gc.collect()
    device.release_memory()
    assert pool.total_bytes() == held_bytes


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("PATH", "", "there is no C compiler"),
        ("CC", "false", "the C compiler false failed"),
        ("CC", "no-cc", "no-cc"),
        ("CC", "true", "true is not a C compiler"),
        ("CC", 'gcc "', "CC is not a command"),
    ],
)
def test_without_a_compiler_auto_takes_numpy_and_says_why(variable, value, cause, monkeypatch):
    monkeypatch.setattr(registry, "DEVICES", {"cpu": lambda: CpuBackend(), "numpy": registry.DEVICES["numpy"]})
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv(variable, value)
    comparison = compare_graphs(GRAPH, GRAPH, timed=False)
    assert (comparison.device, cause in comparison.notes[0]) == ("numpy", True)
    with pytest.raises(GkError, match="install gcc or clang"):
        run(GRAPH, "cpu")


def test_a_kernel_is_compiled_once_and_again_if_its_library_is_damaged(monkeypatch, tmp_path):
    monkeypatch.setenv("GKVIEWER_CACHE", str(tmp_path / "a cache, é"))
    launches = lower(graph_of("x: f32[7] = Input()\nOutput(Neg(Neg(Abs(Neg(x)))))")).launches
    said = []
    for _ in range(2):
        CCompiler().addresses([launch.c for launch in launches], 1, said.append)
    assert said == ["Compiling kernel 1 of 2"]
    shutil.copytree(tmp_path / "a cache, é", tmp_path / "damaged")
    monkeypatch.setenv("GKVIEWER_CACHE", str(tmp_path / "damaged"))
    for library in (tmp_path / "damaged").rglob("*.so"):
        library.write_bytes(library.read_bytes()[:5000])
    assert all(CCompiler().addresses([launches[0].c], 1, said.append).values())
    assert said[1:] == ["Compiling kernel 1 of 1"]


def test_a_damaged_cubin_is_compiled_again(nvrtc):
    source = 'extern "C" __global__ void to_be_damaged() {}'
    whole = (cubin := nvrtc.compiled(source, "sm_90")).read_bytes()
    cubin.write_bytes(b"")
    assert nvrtc.compiled(source, "sm_90").read_bytes() == whole
