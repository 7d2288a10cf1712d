import numpy as np
import pytest

from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.inputs.files import read_npz
from gkviewer.support.errors import GkError
from tests.support import graph_of, run

GRAPH = graph_of("""
    a: f32[n, 2] = Input()
    b: i8[n] = Input()
    w: f32[2] = Parameter([1, 2])
    Output(a, b, w)
""")
A = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize("key", ["a", "0", "in/a", "in/0"])
def test_an_input_is_found_by_name_or_position_and_binds_its_symbols(key):
    results = run(GRAPH, inputs={key: A, "out/a": 0, "state/w": 0})
    np.testing.assert_array_equal(results["out/a"], A.astype(np.float32), strict=True)
    assert (results["out/b"].shape, results["out/w"].tolist()) == ((3,), [1, 2])


def test_a_parameter_can_be_given_too():
    assert run(GRAPH, inputs={"w": [5, 6]})["out/w"].tolist() == [5, 6]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"aa": A}, "no input 'aa'; did you mean 'a'"),
        ({"a": A, "0": A}, "a is given twice"),
        ({"a": A.T}, r"must be f32\[n, 2\], but float64\[2, 3\] was given"),
        ({"a": A[0]}, r"must be f32\[n, 2\]"),
        ({"a": A, "b": [1]}, "with n=3"),
        ({"b": [300]}, "do not fit"),
        ({"b": [0.5]}, "do not fit"),
        ({"b": ["1"]}, r"must be i8\[n\]"),
        ({"a": [[1, 2], [3]]}, "input a .*differ in length"),
    ],
)
def test_a_mismatch_is_named(given, cause):
    with pytest.raises(GkError, match=cause):
        prepare_feeds(GRAPH, given)


def test_made_up_values_follow_the_seed():
    first, again, other = (prepare_feeds(GRAPH, seed=seed) for seed in (1, 1, -1))
    assert (first.made_up, first.picked_sizes) == (["a", "b"], {"n": 8})
    np.testing.assert_equal(first.arrays, again.arrays)
    assert (first.arrays["Input", "0"] != other.arrays["Input", "0"]).all()


def test_a_made_up_variance_is_positive_but_a_gradient_is_not():
    results = run(
        graph_of("""
            g: f32[100] = Input()
            v: f32[100] = Parameter()
            root = Sqrt(Add(Mul(0.9, Load(v, Token())), Mul(Mul(0.1, g), g)))
            Output(root, g)
        """)
    )
    assert results["out/root"].min() > 0 > results["out/g"].min()


def test_inputs_too_large_for_memory_are_refused_before_they_are_made():
    with pytest.raises(GkError, match="need 4 TB, and the limit is"):
        prepare_feeds(graph_of("x: f32[1000000, 1000000] = Input()\nOutput(x)"))


def test_an_npz_is_read_without_its_results(tmp_path):
    np.savez(tmp_path / "a.npz", **{"in/a": A, "out/a": A})
    np.testing.assert_equal(read_npz(tmp_path / "a.npz"), {"in/a": A})


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.mkdir(), "cannot be read"),
        (lambda path: path.write_bytes(b"PK\x03\x04"), "cut short"),
        (lambda path: np.savez(path, a=np.array([{}])), "Object arrays cannot be loaded"),
    ],
)
def test_a_bad_npz_is_named(write, cause, tmp_path):
    write(tmp_path / "a.npz")
    with pytest.raises(GkError, match=f"a.npz: .*{cause}"):
        read_npz(tmp_path / "a.npz")


def test_an_npy_is_the_first_input_and_unnamed_arrays_go_by_position(tmp_path):
    np.save(tmp_path / "a.npy", A)
    np.savez(tmp_path / "both.npz", A, [7, 8, 9])
    assert run(GRAPH, inputs=read_npz(tmp_path / "a.npy"))["out/a"].tolist() == A.tolist()
    results = run(GRAPH, inputs=read_npz(tmp_path / "both.npz"))
    assert (results["out/a"].tolist(), results["out/b"].tolist()) == (A.tolist(), [7, 8, 9])


@pytest.mark.parametrize("kept", [7, 40, 140])
def test_an_npy_that_is_cut_short_is_named(kept, tmp_path):
    np.save(path := tmp_path / "a.npy", A)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(GkError, match=r"a\.npy: "):
        read_npz(path)


def test_given_floats_that_overflow_their_dtype_get_a_warning():
    graph = graph_of("x: f16[4] = Input()\nOutput(x)")
    (warning,) = prepare_feeds(graph, {"x": [1, -7e4, 1e6, np.inf]}).warnings
    assert warning == "input x is f16, which overflows on 2 of the 4 values that were given (the largest is 1e+06)"
    assert not prepare_feeds(graph, {"x": [65504, np.nan, -np.inf, 1e-9]}).warnings
