import itertools
import random

import pytest

from gkviewer.codegen.index import Index, coordinates, offset_of

SIZES = {"a": 12, "b": 5, "c": 4}
POINTS = [dict(zip(SIZES, at, strict=True)) for at in itertools.product(*map(range, SIZES.values()))]


def random_index(pick, depth):
    """An Index, and its value at each point by plain integer arithmetic."""
    if depth == 0:
        name = pick.choice(list(SIZES))
        return Index.over(name, SIZES[name]), [point[name] for point in POINTS]
    index, values = random_index(pick, depth - 1)
    n, m = pick.choices([1, 2, 3, 4, 6, 8, 12, 20], k=2)
    if pick.random() < 0.3:
        other, others = random_index(pick, pick.randrange(depth))
        return index * n + other, [x * n + y for x, y in zip(values, others, strict=True)]
    step = pick.choice(
        [
            lambda x: x + n,
            lambda x: x * n,
            lambda x: x // n,
            lambda x: x % n,
            lambda x: x // n % m * n + x % n,
            lambda x: x % n * m + x // n,
        ]
    )
    return step(index), list(map(step, values))


@pytest.mark.parametrize("seed", range(4))
def test_a_simplified_index_has_the_value_of_the_plain_one(seed):
    pick = random.Random(seed)
    for _ in range(150):
        index, values = random_index(pick, pick.randint(1, 5))
        as_c = compile(str(index).replace("/", "//"), "index", "eval")
        assert [eval(as_c, {}, point) for point in POINTS] == values, index
        assert index.lowest <= min(values) <= max(values) <= index.highest
        assert [index.at(**point) for point in POINTS[::37]] == values[::37]


@pytest.mark.parametrize("shape", [(24,), (2, 3, 4), (4, 1, 6), (2, 2, 2, 3)])
def test_an_offset_taken_apart_and_put_together_is_itself(shape):
    offset = Index.over("i", 24)
    assert offset_of(coordinates(offset, shape), shape) == offset


def test_a_transpose_and_its_inverse_cancel():
    offset = Index.over("i", 35)
    there = offset_of(coordinates(offset, (5, 7))[::-1], (7, 5))
    assert offset_of(coordinates(there, (7, 5))[::-1], (5, 7)) == offset
