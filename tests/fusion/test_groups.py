"""Merging groups, against a plain search of all paths."""

import random

import pytest

from gkviewer.fusion.groups import FusionGroups
from tests.support import guards_refusing, trace_of


def descendants(groups, leader):
    found, pending = set(), [leader]
    while pending:
        pending += (new := groups.dependents(pending.pop()) - found)
        found |= new
    return found


@pytest.mark.parametrize("seed", range(20))
def test_a_detour_is_found_exactly_where_there_is_one(seed):
    pick = random.Random(seed)
    needs = {id: set(pick.sample(range(id), min(id, pick.choice([0, 1, 1, 2, 3])))) for id in range(60)}
    groups = FusionGroups(needs, ([id] for id in pick.sample(range(60), 60)))
    for _ in range(150):
        first, second = groups.ordered(*(groups.of(pick.randrange(60)) for _ in range(2)))
        if first != second:
            between = {other for other in descendants(groups, first) if second in descendants(groups, other)}
            assert first not in descendants(groups, second)
            assert groups.detour(first, second) in (between or {None})
            if not between:
                groups.merge(first, second)


def test_a_long_chain_and_a_value_with_many_users_are_traced():
    chain = "\n".join(f"v{n + 1} = Neg(v{n})" for n in range(3000))
    fan = ", ".join(f"Add(v3000, {n + 2})" for n in range(1000))
    trace = trace_of(f"v0: f32[4] = Input()\n{chain}\nOutput({fan})")
    assert (trace.problems, guards_refusing(trace)) == ([], [])
    assert trace.steps[-1].kernels < 60
