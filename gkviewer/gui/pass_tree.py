"""The passes, each with a switch, its rewrites, and the sites that it did not rewrite."""

import html
from collections.abc import Hashable, Sequence
from itertools import takewhile

from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from gkviewer.gui.document import Document
from gkviewer.gui.theme import Theme, font
from gkviewer.rewrite.trace import Decline, PassRecord, Trace
from gkviewer.wording import one_line, sentence

_MOST_UNGROUPED = 3


class _Row(QTreeWidgetItem):
    def __init__(self, text: str, figure: str = "", step: int | None = None, decline: Decline | None = None) -> None:
        super().__init__([one_line(text, 80), figure])
        self.step = step
        self.decline = decline
        self.record: PassRecord | None = None
        self.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.setFont(1, font(12))

    def explain(self, text: str) -> None:
        self.setToolTip(0, f"<p>{html.escape(text)}</p>")


def _key(decline: Decline) -> Hashable:
    return decline.rule.name, decline.guard, decline.matched, decline.culprit


def _shared_path(names: list[str]) -> str:
    """What they all start with, up to a slash. Left out, it makes room for what tells them apart."""
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False) if len(names) > 1 else ()
    return "".join(f"{level[0]}/" for level in takewhile(lambda level: len(set(level)) == 1, levels))


def _ancestors(row: QTreeWidgetItem | None) -> list[QTreeWidgetItem]:
    parent = row.parent() if row else None
    return [parent, *_ancestors(parent)] if parent else []


class PassTree(QTreeWidget):
    def __init__(self, document: Document, theme: Theme) -> None:
        super().__init__()
        self.pass_rows: dict[str, _Row] = {}
        self._document = document
        self._theme = theme
        self._step_rows: dict[int, _Row] = {}
        self._decline_rows: dict[Hashable, _Row] = {}
        self._opened_for_step: QTreeWidgetItem | None = None
        self._unfinished: _Row | None = None
        self.setColumnCount(3)
        self.setHeaderHidden(True)
        self.setIndentation(16)
        self.setExpandsOnDoubleClick(False)
        self.setUniformRowHeights(True)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setAccessibleName("Passes")
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.header().setMinimumSectionSize(0)
        for column in (1, 2):
            self.header().setSectionResizeMode(column, QHeaderView.ResizeMode.ResizeToContents)
        self.header().setResizeContentsPrecision(0)
        self.currentItemChanged.connect(self._chosen)
        self.itemChanged.connect(self._switched)
        self.itemClicked.connect(self._clicked)
        document.opened.connect(self._rebuild)
        document.grew.connect(self._extend)
        document.moved.connect(self._follow)
        for lane in document.lanes:
            lane.status_changed.connect(self._show_switches)

    def set_theme(self, theme: Theme) -> None:
        self._theme = theme
        self._rebuild()
        self._follow()

    def _rebuild(self) -> None:
        self.blockSignals(True)
        self.clear()
        self._unfinished = None
        self.pass_rows, self._step_rows, self._decline_rows, self._opened_for_step = {}, {}, {}, None
        if self._document.trace:
            self._step_rows[0] = _Row("As loaded", step=0)
            self.addTopLevelItem(self._step_rows[0])
        self.blockSignals(False)
        self._extend()

    def _extend(self) -> None:
        trace = self._document.trace
        for record in trace.passes[len(self.pass_rows) :] if trace else ():
            assert trace
            self.pass_rows[record.name] = self._pass_row(trace, record)
            self.addTopLevelItem(self.pass_rows[record.name])
        self._show_switches()

    def _pass_row(self, trace: Trace, record: PassRecord) -> _Row:
        theme = self._theme
        row = _Row(record.name, "failed" if record.failure else f"{len(record.steps):,}" if record.enabled else "off")
        row.record = record
        row.setFont(0, font(13, strong=bool(record.steps)))
        row.setForeground(0, theme["text" if record.steps else "muted"])
        row.setForeground(1, theme["removed" if record.failure else "muted"])
        row.explain(record.failure or record.about)
        if record.not_applied:
            row.setText(2, f"({len(record.not_applied):,})")
            row.setFont(2, font(12))
            row.setForeground(2, theme["warning"])
            row.setToolTip(2, "Sites that were declined or nearly matched")
            row.addChild(self._not_applied_row(record.not_applied))
        for step in (trace.steps[number - 1] for number in record.steps):
            mark = "!" if step.problems else "off" if step.overruled else ""
            self._step_rows[step.number] = child = _Row(step.subject, mark, step.number)
            child.setForeground(1, theme["removed" if step.problems else "warning"])
            child.explain(f"Step {step.number}: {step.rule.name}, {step.subject}")
            row.addChild(child)
        return row

    def _not_applied_row(self, declines: Sequence[Decline]) -> _Row:
        """Closest first. Many with one reason share a row, so that they do not bury the rest."""
        row = _Row(f"not applied ({len(declines):,})")
        row.setForeground(0, self._theme["warning"])
        by_reason: dict[str, list[Decline]] = {}
        for decline in declines:
            by_reason.setdefault(decline.guard or "near miss", []).append(decline)
        for reason, alike in by_reason.items():
            parent = row
            if len(alike) > _MOST_UNGROUPED:
                row.addChild(parent := _Row(f"{reason} ({len(alike):,})"))
            shared = _shared_path([decline.subject for decline in alike])
            for decline in alike:
                subject = decline.subject.removeprefix(shared)
                child = _Row(f"{reason}: {subject}" if parent is row else subject, decline=decline)
                child.explain(f"{decline.subject}: {sentence(decline.message)}")
                parent.addChild(child)
                self._decline_rows[_key(decline)] = child
        return row

    def _show_switches(self) -> None:
        """A switch shows what was asked for while that is being traced, and what is so otherwise."""
        document = self._document
        wanted = document.options.passes if document.is_tracing else None
        self.blockSignals(True)
        for name, row in self.pass_rows.items():
            assert row.record
            on = row.record.enabled if wanted is None else name in wanted
            row.setCheckState(0, Qt.CheckState.Checked if on else Qt.CheckState.Unchecked)
            if document.loaded is None:
                row.setFlags(row.flags() & ~Qt.ItemFlag.ItemIsUserCheckable)
        if document.trace and not (document.is_complete or document.is_tracing or self._unfinished):
            self._unfinished = _Row("The rest is not traced: press F5")
            self._unfinished.setForeground(0, self._theme["warning"])
            self.addTopLevelItem(self._unfinished)
        self.blockSignals(False)

    def _switched(self, changed: QTreeWidgetItem) -> None:
        states = {name: row.checkState(0) == Qt.CheckState.Checked for name, row in self.pass_rows.items()}
        # Passes that have not been traced yet have no row, and stay as they were asked for.
        states = dict.fromkeys(self._document.options.passes or (), True) | states
        self._document.retrace(passes=tuple(name for name, on in states.items() if on))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        row = self.currentItem()
        # Enter works a switch, since Space plays.
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and isinstance(row, _Row) and row.record:
            on = row.checkState(0) == Qt.CheckState.Checked
            row.setCheckState(0, Qt.CheckState.Unchecked if on else Qt.CheckState.Checked)
            self._show_switches()
        else:
            super().keyPressEvent(event)

    def _clicked(self, row: QTreeWidgetItem) -> None:
        if row.childCount() and not self._document.lanes[0].status:
            row.setExpanded(not row.isExpanded())

    def _chosen(self, row: QTreeWidgetItem | None) -> None:
        if not isinstance(row, _Row):
            return
        if row.decline:
            self._document.show_decline(row.decline)
        elif row.step is not None:
            self._document.go_to(row.step)

    def _follow(self) -> None:
        decline = self._document.decline
        row = self._decline_rows.get(_key(decline)) if decline else self._step_rows.get(self._document.position)
        self.blockSignals(True)
        above = _ancestors(row)
        # A pass that was opened only to show its step closes again, so that the list stays short.
        if self._opened_for_step and self._opened_for_step not in above:
            self._opened_for_step.setExpanded(False)
            self._opened_for_step = None
        if above and not above[-1].isExpanded():
            self._opened_for_step = above[-1]
        for parent in above:
            parent.setExpanded(True)
        if row:
            self.setCurrentItem(row)
        else:  # an answer to a question has no row
            self.setCurrentIndex(QModelIndex())
        self.blockSignals(False)
