from collections import defaultdict

import pytest

from gkviewer.passes.pipeline import PIPELINE, switchable_guards
from gkviewer.trace.causes import OUT_OF_SCOPE_GUARDS, SIZE_GUARDS, Prospect, causes_of
from tests.support import trace_of

MIXED = """
x: f32[n, 5] = Input()
w: f32[5, 5] = Input()
y = MatMul(MatMul(x, w), w)
z = Add(Reshape(Exp(y), shape=[-1]), 1e-12)
Output(z, Shape(x), Shape(y))
"""


def requirements():
    found = defaultdict(set)
    for name, about in (guard for pass_ in PIPELINE for rule in pass_.rules for guard in rule.guards):
        found[name].add(about)
    return found


def test_no_two_guards_share_a_name():
    assert {name: abouts for name, abouts in requirements().items() if len(abouts) > 1} == {}


def test_the_guards_that_are_ranked_by_name_exist():
    assert requirements().keys() >= {*SIZE_GUARDS, *OUT_OF_SCOPE_GUARDS}


@pytest.mark.parametrize(
    ("former", "renamed"),
    [
        ("same-shapes", {"per-channel-statistics", "addend-shape"}),
        ("separate-state", {"separate-statistics"}),
        ("same-dtypes", {"addend-dtype"}),
        ("no-outside-users", {"private-reduction"}),
    ],
)
def test_a_name_that_guards_once_shared_switches_them_all_off(former, renamed):
    assert trace_of(MIXED, "cse", unguard=[former]).options.unguard == {former, *renamed}
    assert renamed <= switchable_guards(PIPELINE).keys()


def test_sites_with_one_cause_are_one_entry_and_the_most_useful_is_first():
    declines = [each for record in trace_of(MIXED).passes for each in record.not_applied]
    causes = {cause.title: cause for cause in causes_of(reversed(declines))}
    assert list(causes) == ["exact-constant", "waits for sizes", "only-reader", "half-precision-only"]
    assert [cause.prospect.is_notable for cause in causes.values()] == [True, False, False, False]
    assert causes["half-precision-only"].prospect is Prospect.OUT_OF_SCOPE
    assert len(causes["half-precision-only"].sites) == 2
    assert sum(len(cause.sites) for cause in causes.values()) == len(declines)
