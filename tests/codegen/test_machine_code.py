"""What NVIDIA's compiler makes of the generated source. It needs no GPU."""

import re

import pytest

from gkviewer.runtime.listing import list_kernels
from tests.support import trace_of

SOFTMAX = "x: {}[4096, 1024] = Input()\nOutput(Softmax(x))"
UPDATE = """
    g: {0}[1048576] = Input()
    p: {0}[1048576] = Parameter()
    v: {0}[1048576] = Parameter()
    u = Token()
    new_v = Add(Mul(0.999, Load(v, u)), Mul(0.001, Square(g)))
    new_p = Sub(Load(p, u), Div(Mul(0.01, g), Add(Sqrt(new_v), 0.001)))
    read = UpdateState(u, new_p)
    Output(UpdateState(read, Assign(p, new_p, read), Assign(v, new_v, read)))
"""


def sources_of(text):
    return [listing.source for listing in list_kernels(trace_of(text).graph_at())]


@pytest.fixture
def ptx_of(nvrtc):
    def compile_only_kernel(text):
        (source,) = sources_of(text)
        return nvrtc.compile_source(source, "compute_90").decode()

    return compile_only_kernel


def bytes_accessed(ptx, kind):
    accesses = re.findall(rf"\b{kind}\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", ptx)
    return [int(lanes or 1) * int(bits) // 8 for lanes, bits in accesses]


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_an_update_moves_each_tensor_once_in_16_byte_accesses(dtype, ptx_of):
    ptx = ptx_of(UPDATE.format(dtype))
    assert (bytes_accessed(ptx, "ld"), bytes_accessed(ptx, "st")) == ([16] * 3, [16] * 2)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_narrow_floats_are_never_widened_to_f64(dtype, ptx_of):
    ptx = ptx_of(f"""
        x: {dtype}[64, 64] = Input()
        y = Pow(Pow(Rsqrt(Abs(Log(Erf(Sigmoid(Tanh(Exp(x))))))), x), 2)
        Output(ReduceMean(Maximum(Reciprocal(Sqrt(GeLU(ReLU(y)))), -inf), axes=[1]))
    """)
    assert ".f32" in ptx
    assert ".f64" not in ptx


@pytest.mark.parametrize(("dtype", "packs"), [("f32", 8), ("f16", 4)])
def test_softmax_reads_its_row_once_and_holds_it_in_registers(dtype, packs, ptx_of):
    ptx = ptx_of(SOFTMAX.format(dtype))
    assert ".local" not in ptx
    assert bytes_accessed(ptx, "ld") == bytes_accessed(ptx, "st") == [16] * packs


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f64"])
def test_kernels_compile_for_the_oldest_supported_card(dtype, nvrtc):
    (source,) = sources_of(SOFTMAX.format(dtype))
    assert nvrtc.compile_source(source, "sm_75").startswith(b"\x7fELF")


@pytest.mark.parametrize("call", ["Transpose(x, perm=[1, 0])", "Softmax(x)", "ReduceSum(x, axes=[0])", "ReduceSum(x)"])
@pytest.mark.parametrize(("rows", "index"), [(2**14, "unsigned"), (2**17 + 1, "unsigned long long")])
def test_indices_are_64_bits_only_where_they_must_be(call, rows, index, nvrtc):
    source = sources_of(f"x: f32[{rows}, 65536] = Input()\nOutput({call})")[0]
    assert set(re.findall(r"const ([a-z ]+) (?:i|i0|row|col) =", source)) == {index}
    assert nvrtc.compile_source(source, "sm_90").startswith(b"\x7fELF")


def test_no_name_from_the_file_reaches_the_source():
    (source,) = sources_of(r"""
        secret_x: f32[secret_size, 8] = Input(name="secret */\n#error", scope="secret")
        secret_p: f32[8] = Parameter(name="secret\"; }")
        secret_y = Add(secret_x, secret_p, kernel="secret(", file_op="secret")
        Output(ReduceSum(secret_y, axes=[1], kernel="secret("), names=["secret"])
    """)
    assert "__global__" in source
    assert "secret" not in source


@pytest.mark.parametrize(
    ("dtype", "call", "is_ieee"),
    [
        ("f16", "Softmax(x)", False),
        ("bf16", "Mul(Div(x, Tanh(x)), Sigmoid(x))", False),
        ("f16", "Sub(1.0, Div(x, Tanh(x)))", True),
        ("f16", "Cast(Cast(Div(x, Tanh(x)), to=i32), to=f16)", True),
        ("f16", "Floor(Div(x, Tanh(x)))", True),
        ("f32", "Softmax(x)", True),
    ],
)
def test_only_a_quotient_that_ends_in_16_bits_goes_without_ieee_division(dtype, call, is_ieee, ptx_of):
    ptx = ptx_of(f"x: {dtype}[4096, 1024] = Input()\nOutput({call})")
    assert bool(re.search(r"(div|rcp)\.rn", ptx)) == is_ieee


@pytest.mark.parametrize(
    "call",
    [
        "MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])",
        "AveragePool(x, kernel_shape=[5, 5], pads=[2, 2, 2, 2])",
    ],
)
def test_a_pooling_window_is_one_threads_work(call, nvrtc):
    source = sources_of(f"x: f32[8, 64, 112, 112] = Input()\nOutput({call})")[-1]
    ptx = nvrtc.compile_source(source, "compute_90").decode()
    assert not re.search(r"\bbar\.|\bshfl\.", ptx)
