"""The ONNX standard's operator tests, on NumPy. scripts/check_onnx_standard.py runs them all, on any device."""

from collections import Counter

import pytest

from gkviewer.backends.registry import open_device
from tests.ops.onnx_standard import LEAST_SHARE, Verdict, judge, standard_cases, with_constant_settings


@pytest.fixture(scope="module")
def cases():
    return standard_cases()


def alone_with_constants(case):
    """The expansions would double the time, and hold their settings as constants already."""
    return with_constant_settings(case) if len(case.model.graph.node) == 1 else None


@pytest.mark.thorough
def test_nearly_all_pass_and_none_is_wrong(cases):
    """Building the standard's cases takes half a minute, however few of them run."""
    assert_nearly_all_pass(cases, 900)
    assert_nearly_all_pass(filter(None, map(alone_with_constants, cases)), 200)


def assert_nearly_all_pass(cases, least):
    verdicts = {case.name: judge(case, open_device("numpy")) for case in cases}
    assert {name: why for name, (verdict, why) in verdicts.items() if verdict is Verdict.WRONG} == {}
    counts = Counter(verdict for verdict, _ in verdicts.values())
    assert counts[Verdict.PASSED] >= max(least, LEAST_SHARE * counts.total())
