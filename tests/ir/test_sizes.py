"""Arithmetic on symbolic sizes, against Python's on their values."""

import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gkviewer.ir import sizes

OPERATIONS = {
    sizes.total: operator.add,
    sizes.difference: operator.sub,
    sizes.product: operator.mul,
    sizes.floor_quotient: operator.floordiv,
    sizes.larger: max,
    sizes.smaller: min,
}
formulas = st.recursive(
    st.sampled_from(["a", "b", "c"]) | st.integers(0, 6),
    lambda parts: st.tuples(st.sampled_from(list(OPERATIONS)), parts, parts),
    max_leaves=7,
)


def spelled(formula):
    return formula[0](*map(spelled, formula[1:])) if isinstance(formula, tuple) else formula


def value_of(formula, values):
    if not isinstance(formula, tuple):
        return values.get(formula, formula)
    return OPERATIONS[formula[0]](*(value_of(part, values) for part in formula[1:]))


@given(formulas, st.fixed_dictionaries(dict.fromkeys("abc", st.integers(0, 9))))
def test_a_size_has_the_value_of_what_made_it(formula, values):
    try:
        expected = value_of(formula, values)
    except ZeroDivisionError:
        return
    size = spelled(formula)
    assert size is None or eval(str(size), {}, values) == expected
    assert size is None or sizes.substituted(size, values) == expected
    assert sizes.difference(sizes.total(size, 1), 1) in (size, None)  # it is read back as it was spelled
    assert expected >= 0 or not sizes.is_never_negative(size)


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (sizes.total(1, "past"), "past + 1"),
        (sizes.product("batch", 12), "12*batch"),
        (sizes.difference(sizes.total("past", "n"), "past"), "n"),
        (sizes.floor_quotient(sizes.product("n", "batch", 384), sizes.product("n", 32)), "12*batch"),
        (sizes.larger(sizes.smaller(512, "n"), "n"), "n"),
        (sizes.difference(sizes.total("batch size", 2), 2), "batch size"),
        (sizes.difference("past + 1", 1), "past"),
        (sizes.floor_quotient(sizes.total(sizes.floor_quotient("h + 1", 2), 1), 2), "(h + 3)//4"),
        (sizes.floor_quotient("2*n + 3", 2), "n + 1"),
    ],
)
def test_it_is_spelled_as_plainly_as_can_be(size, text):
    assert size == text


@pytest.mark.parametrize(
    "name", ["seq-len", "batch size", "s0/2", "a.b", "class", "True", "1", "it's", "a//b c", "f(n)"]
)
def test_a_file_may_call_a_size_anything(name):
    halved = sizes.floor_quotient(sizes.total(name, "n"), 2)
    assert sizes.substituted(halved, {name: 7, "n": 4}) == 5
    assert sizes.difference(sizes.total(name, 2), 2) == name
    assert sizes.larger(name, 0) == name
