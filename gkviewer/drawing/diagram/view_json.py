"""A ViewState as JSON, for saved work and `shot --details`. Saved work keeps these names, so they never change."""

from contextlib import suppress
from typing import Any

import msgspec

from gkviewer.drawing.diagram.view import Cone, View
from gkviewer.drawing.diagram.view_state import MODES, ViewState
from gkviewer.drawing.hierarchy.group_tree import ROOT
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.scene import Fold, FrameKind
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Trace


class _StoredView(msgspec.Struct, omit_defaults=True):
    """The JSON form of a ViewState. Its field names are the keys."""

    step: int = 0
    whole_pass: str | None = None
    not_applied: tuple[str, int] | None = None
    """A pass, and a place among the sites that it did not rewrite."""
    mode: str = "overlay"
    whole: bool = False
    ordering: bool = False
    kernels_closed: bool | None = None
    grouped: bool | None = None
    opened: tuple[int, ...] | None = None
    within: int = ROOT
    flipped: tuple[tuple[FrameKind, int | str], ...] = ()
    cone: tuple[int, bool] | None = None
    around: int | None = None
    selected: int | None = None
    fault: int | None = None
    find: str = ""
    tinted: bool = False


def to_json(state: ViewState, trace: Trace) -> dict[str, Any]:
    """Leaves out what has its default, and a declined site that only a why-not question turned up."""
    view = state.view
    place = None
    if state.decline:
        sites = trace.record_of(state.decline.pass_name).not_applied
        if state.decline in sites:
            place = state.decline.pass_name, sites.index(state.decline)
    flipped = tuple(sorted(((fold.kind, fold.name) for fold in view.flipped), key=str))
    stored = _StoredView(
        step=state.step,
        whole_pass=state.whole_pass,
        not_applied=place,
        mode=state.mode,
        whole=view.whole,
        ordering=view.ordering,
        kernels_closed=view.kernels_closed,
        grouped=view.grouped,
        opened=view.opened,
        within=view.within,
        flipped=flipped,
        cone=view.cone,
        around=view.around,
        selected=state.selected,
        fault=state.fault,
        find=state.query,
        tinted=state.shows_heatmap,
    )
    return dict(msgspec.json.decode(msgspec.json.encode(stored)))


def from_json(data: object, trace: Trace, trace_index: TraceIndex) -> ViewState:
    """Whatever does not fit the trace gets its default, since a later release may group nodes differently."""
    try:
        stored = msgspec.convert(data, _StoredView)
    except msgspec.ValidationError as error:
        raise GkError(f"the view cannot be read: {error}") from None
    records = {record.name: record for record in trace.passes}
    step = max(0, min(stored.step, len(trace.steps)))
    decline = None
    record = records.get(stored.whole_pass or "")
    if stored.not_applied:
        with suppress(LookupError):
            decline = records[stored.not_applied[0]].not_applied[stored.not_applied[1]]
    whole_pass = record if record and record.steps and not decline else None
    if decline:
        step = decline.step
    elif whole_pass:
        step = whole_pass.last_step
    graph = trace_index.history.at(step)
    groups = range(len(trace_index.group_tree.groups))

    def node(id: int | None) -> int | None:
        return id if id is not None and (id in graph or (step and id in trace_index.history.at(step - 1))) else None

    view = View(
        whole=stored.whole,
        ordering=stored.ordering,
        around=node(stored.around),
        cone=Cone(*stored.cone) if stored.cone and stored.cone[0] in graph else None,
        grouped=stored.grouped,
        opened=stored.opened and tuple(number for number in stored.opened if number in groups),
        within=stored.within if stored.within in groups else ROOT,
        kernels_closed=stored.kernels_closed,
        flipped=frozenset(Fold(*fold) for fold in stored.flipped),
    )
    return ViewState(
        step=step,
        view=view,
        mode=stored.mode if stored.mode in MODES else "overlay",
        query=stored.find,
        whole_pass=whole_pass.name if whole_pass else None,
        decline=decline,
        selected=node(stored.selected),
        fault=node(stored.fault),
        shows_heatmap=stored.tinted,
    )
