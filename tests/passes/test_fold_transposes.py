import pytest

from tests.support import assert_sound, guards_refusing, nodes_of, rules_applied, trace_of

HEAD = "x: f32[2, 3, 4, 4] = Input()\nw: f32[4, 4] = Parameter()\n"
SWAPPED = "Transpose(x, perm=[0, 1, 3, 2])"


@pytest.mark.parametrize(
    ("result", "rules"),
    [
        ("MatMul(x, Transpose(w, perm=[1, 0]))", ["transpose-into-product"]),
        (f"MatMul({SWAPPED}, {SWAPPED}, transpose_b=True)", ["transpose-into-product"]),
        ("Gemm(w, Transpose(w, perm=[1, 0]), w, alpha=2.0)", ["transpose-into-product"]),
        ("Einsum(x, x, equation='...ki,...jk->...ij')", ["einsum-as-product", "transpose-into-product"]),
        (f"Neg(Transpose({SWAPPED}, perm=[0, 1, 3, 2]))", ["join-transposes"]),
        ("Neg(Transpose(Reshape(w, shape=[4, 1, 4]), perm=[1, 0, 2]))", ["transpose-as-reshape", "join-reshapes"]),
        (
            "MatMul(x, Reshape(Transpose(Reshape(x, shape=[6, 4, 4]), perm=[0, 2, 1]), shape=[2, 3, 4, 4]))",
            ["transpose-through-reshapes", "transpose-into-product"],
        ),
        (
            "MatMul(x, Reshape(Transpose(Reshape(Reshape(x, shape=[3, 32]), shape=[6, 4, 4]), perm=[0, 2, 1]), "
            "shape=[2, 3, 4, 4]))",
            ["transpose-through-reshapes", "transpose-into-product"],
        ),
        (
            f"Reshape(MatMul(Reshape(x, shape=[6, 4, 4]), Reshape({SWAPPED}, shape=[6, 4, 4])), shape=[2, 3, 4, 4])",
            ["product-through-reshapes", "transpose-into-product"],
        ),
    ],
)
def test_no_transpose_is_left(result, rules):
    trace = trace_of(f"{HEAD}Output({result})", "fold-transposes")
    assert set(rules_applied(trace)) >= set(rules)
    assert nodes_of(trace, "Transpose") == []
    assert_sound(trace)


@pytest.mark.parametrize(
    "operand",
    [
        "Transpose(x, perm=[1, 0, 3, 2])",
        "Reshape(Transpose(Reshape(x, shape=[6, 8, 2]), perm=[0, 2, 1]), shape=[2, 3, 4, 4])",
    ],
)
def test_a_transpose_of_more_than_the_matrices_stays(operand):
    assert rules_applied(trace_of(f"{HEAD}Output(MatMul({operand}, w))", "fold-transposes")) == []


@pytest.mark.parametrize("equation", ["ij,ij->ij", "ij,jk->i", "ii,ik->k", "ij,kl->ik", "ij,ij->i", "ij,jj->i"])
def test_an_einsum_that_is_no_plain_product_stays(equation):
    assert rules_applied(trace_of(f"{HEAD}Output(Einsum(w, w, {equation=}))", "fold-transposes")) == []


def test_a_copy_of_a_parameter_that_is_then_updated_stays():
    text = f"""{HEAD}u = Token()
copy = Transpose(Load(w, u), perm=[1, 0])
written = Assign(w, Neg(copy), UpdateState(u, copy))
Output(MatMul(written, copy))"""
    trace = trace_of(text, "fold-transposes")
    assert guards_refusing(trace) == ["unwritten-operand"]
    assert_sound(trace)
