"""What a comparison says of where the time went."""

import pytest

import gkviewer
from gkviewer.comparison import by_pass
from gkviewer.runtime.config import RunConfig
from gkviewer.runtime.timing import Timing
from tests.support import model, trace_of

LAYER = """
    x: f16[33, 20] = Input()
    w: f16[20, 40] = Input()
    scaled = Mul(x, 1)
    product = MatMul(scaled, w)
    grown = Exp(product)
    y = Softmax(grown)
    Output(y)
"""


def test_each_kernel_stands_beside_those_that_it_replaced(device):
    comparison = gkviewer.compare(trace_of(LAYER.replace("f16", "f32")), device=device)
    before = comparison.before.listings
    assert [[before[n].title for n in shares] for shares in comparison.replaced] == [["product"], ["grown", "y"]]
    assert [listing.bytes_moved for listing in comparison.after.listings] == [4 * (660 + 800 + 1320), 8 * 1320]
    if device != "cpu":  # which also holds w in panels
        assert (comparison.before.peak_bytes, comparison.after.peak_bytes) == (4 * (1460 + 2 * 1320),) * 2
    launches = comparison.as_json()["after"]["launches"]
    if device == "numpy":
        assert [launch["time_us"] for launch in launches] == [None, None]
    else:
        moved, time_us, share = (launches[1][key] for key in ("bytes", "time_us", "bandwidth_share"))
        assert moved / time_us * 1e6 == pytest.approx(share * comparison.bandwidth)


@pytest.mark.parametrize("case", ["mlp_train_adam", "bn_train"])
def test_no_launch_is_counted_more_than_once_among_those_that_replaced_it(case):
    comparison = gkviewer.compare(gkviewer.optimize(gkviewer.load(model(case))), device="numpy")
    numbers = {number for shares in comparison.replaced for number in shares}
    assert all(sum(shares.get(n, 0) for shares in comparison.replaced) == pytest.approx(1) for n in numbers)
    assert len(numbers) >= 0.9 * comparison.before.kernels


def test_the_waterfall_chains_its_ratios_and_shows_losses(monkeypatch):
    pairs = iter([(100, 80), (40, 60), (30, 30.1), (7, 7)])
    monkeypatch.setattr(by_pass, "time_both", lambda *_: [Timing((time,) * 5) for time in next(pairs)])
    trace = trace_of(LAYER)
    rows = by_pass.time_by_pass(trace, 0, len(trace.steps), RunConfig("cpu"))
    assert [(row.name, round(row.change_us), row.measurable) for row in rows][:6] == [
        ("before", 0, False),
        ("arithmetic-simplify", -20, True),
        ("expand", 0, False),
        ("cluster", 40, True),
        ("insert-pad", 0, False),
        ("split", 0, False),
    ]
    assert rows[0].time_us + sum(row.change_us for row in rows) == pytest.approx(rows[-1].time_us)
    scaled = by_pass.anchored(rows, 200, 230)
    assert (scaled[0].time_us, scaled[-1].time_us) == pytest.approx((200, 230))
    assert [(row.change_us > 0) - (row.change_us < 0) for row in scaled][:6] == [0, -1, 0, 1, 0, 0]


def test_the_launches_of_a_loop_are_timed_and_counted_by_its_turns():
    comparison = gkviewer.compare(gkviewer.optimize(gkviewer.load(model("control_flow"))), device="cpu")
    assert all(listing.time_us > 0 for listing in comparison.after.listings)
    assert max(listing.times for listing in comparison.after.listings) > 1
