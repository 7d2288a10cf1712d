"""The passes, each with a switch, its rewrites, and the sites that it did not rewrite."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import takewhile

from PySide6.QtCore import QModelIndex, Qt, QTimer
from PySide6.QtGui import QFontMetrics, QKeyEvent, QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QTreeWidgetItem

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.query import text_test
from gkviewer.gui.panels.figures_delegate import FiguresDelegate
from gkviewer.gui.panels.phase_rows import PhaseRow
from gkviewer.gui.panels.tree_groups import RowGroup, Site, grouped_rows, reason_of
from gkviewer.gui.panels.tree_rows import Row, site_key
from gkviewer.gui.widgets.basic import Field
from gkviewer.gui.widgets.cached_tree import CachedTree
from gkviewer.optimizers.registry import LOAD
from gkviewer.passes.already_fused import already_fused
from gkviewer.render.theme import Theme, font
from gkviewer.support.text import count, sentence
from gkviewer.trace.causes import causes_of
from gkviewer.trace.dumps import heading_of, is_idle
from gkviewer.trace.trace import Decline, Origin, PassRecord, Step, Trace

_FILTER_MS = 150
_FOLLOW_MS = 16
"""Opening rows takes a third of a step's time, so the picture goes first, and the tree a frame later."""
_BESIDE_A_NAME = 100
"""Pixels, for the indent, the figure and the scroll bar."""


def _shared_path(names: list[str]) -> str:
    """The folders that most names start with. Leaving them out makes room for what tells the names apart."""
    starts = Counter(name.lstrip("/").partition("/")[0] for name in names)
    usual = [name for name in names if 2 * starts[name.lstrip("/").partition("/")[0]] > len(names)]
    levels = zip(*(name.split("/")[:-1] for name in usual), strict=False) if len(usual) > 1 else ()
    return "".join(f"{level[0]}/" for level in takewhile(lambda level: len(set(level)) == 1, levels))


def _pass_figure(record: PassRecord, steps_shown: int) -> str:
    if record.failure:
        return "failed"
    if not record.enabled:
        return "off"
    if is_idle(record):
        return ""
    total = len(record.steps)
    return f"{total:,}" if steps_shown == total else f"{steps_shown:,} of {total:,}"


def _has_page(record: PassRecord) -> bool:
    """Whether there is something to show for the pass as a whole."""
    return bool(record.steps or is_idle(record) or already_fused(record))


def _step_figure(step: Step) -> tuple[str, str]:
    """The text and the colour of a step's second column."""
    if step.problems:
        return "!", "removed"
    if step.overruled:
        return "off", "warning"
    return f"#{step.number}", "faint"


class PassTree(CachedTree):
    """The left-hand panel. Choosing a row moves the document there, and the tree follows the document's moves.

    A pass may have thousands of steps, so a row's children are made only when it first opens.
    """

    def __init__(self, document: Document, theme: Theme) -> None:
        super().__init__()
        self.pass_rows: dict[str, Row] = {}
        self.phase_rows: list[PhaseRow] = []
        """The headings of another tool's passes."""
        self._document = document
        self._theme = theme
        self.filter = Field(placeholderText="Filter", clearButtonEnabled=True)
        self._opened_for_step: list[Row] = []
        self._is_clicking = False
        self._typing = QTimer(self, singleShot=True, interval=_FILTER_MS)
        self.following = QTimer(self, singleShot=True, interval=_FOLLOW_MS)
        self._unfinished: Row | None = None
        self.delegate = FiguresDelegate(self)
        self.setItemDelegate(self.delegate)
        self.setHeaderHidden(True)
        self.setIndentation(16)
        self.setExpandsOnDoubleClick(False)
        self.setUniformRowHeights(True)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setAccessibleName("Passes")
        self.currentItemChanged.connect(self._chosen)
        self.itemChanged.connect(self._switched)
        self.itemClicked.connect(self._clicked)
        self.itemExpanded.connect(self._fill)
        self.filter.setObjectName("filter")
        self.filter.setAccessibleName("Filter the passes")
        self.filter.setToolTip("Keep the rewrites whose pass, rule, guard or node has this text or regular expression")
        self.filter.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.filter.textChanged.connect(lambda _: self._typing.start())
        self.filter.returnPressed.connect(self.setFocus)
        self.filter.escaped.connect(self.filter.clear)
        self._typing.timeout.connect(self._show_anew)
        document.opened.connect(self._rebuild)
        document.grew.connect(self._extend)
        self.following.timeout.connect(self._follow)
        document.moved.connect(self._follow_soon)
        for runner in document.runners:
            runner.status_changed.connect(self._show_switches)

    def set_theme(self, theme: Theme) -> None:
        self._theme = theme
        self._show_anew()

    def _show_anew(self) -> None:
        self._rebuild()
        self._follow()

    def _rebuild(self) -> None:
        self.blockSignals(True)
        self.clear()
        self._unfinished = None
        self.pass_rows = {}
        self.phase_rows = []
        self._opened_for_step = []
        if self._document.trace:
            self.addTopLevelItem(Row("As loaded", step=0))
        self.blockSignals(False)
        self._extend()

    def _extend(self) -> None:
        trace = self._document.trace
        new_records = trace.passes[len(self.pass_rows) :] if trace else []
        for record in new_records:
            assert trace
            self._add_pass(trace, record)
        self._show_switches()

    def _add_pass(self, trace: Trace, record: PassRecord) -> None:
        self.pass_rows[record.name] = row = self._pass_row(trace, record)
        self.blockSignals(True)  # a row that changes would be taken for a switch
        phase = self._phase_row(trace, record)
        if phase:
            phase.add_pass(row, record)
        else:
            self.addTopLevelItem(row)
        self.blockSignals(False)
        if not self.filter.text().strip():
            return
        row.setHidden(not (row.row_group.sites or row.childCount() or self._wanted(record.name)))
        row.setExpanded(not self._wanted(record.name))
        if phase:
            phase.idle.setExpanded(True)
            phase.hide_if_empty()

    def _phase_row(self, trace: Trace, record: PassRecord) -> PhaseRow | None:
        """The heading for another tool's pass: the last one, or a new one if the pass starts a phase."""
        heading = heading_of(trace, record)
        if not heading:
            return None
        if not self.phase_rows or self.phase_rows[-1].heading != heading:
            since = record.steps.start - 1
            before = trace.steps[since - 1] if since else self._document.summary
            phase = PhaseRow(heading, before.kernels, self._theme)
            self.phase_rows.append(phase)
            self.addTopLevelItem(phase)
            phase.setExpanded(True)
        return self.phase_rows[-1]

    @property
    def _wanted(self) -> Callable[[str], bool]:
        return cache(text_test(self.filter.text().strip()))

    def _filtered(self, record: PassRecord, sites: Sequence[Site]) -> Sequence[Site]:
        wanted = self._wanted
        if wanted(record.name):
            return sites
        return [site for site in sites if wanted(reason_of(site)) or wanted(site.rule.name) or wanted(site.subject)]

    def _pass_row(self, trace: Trace, record: PassRecord) -> Row:
        theme = self._theme
        steps = self._filtered(record, trace.steps[record.steps.start - 1 : record.last_step])
        row = Row(record.name, _pass_figure(record, len(steps)))
        row.record = record
        row.hold(RowGroup("", steps, 0))
        is_active = any(trace.steps[number - 1].rule.is_rewrite for number in record.steps)
        row.setFont(0, font(13, strong=is_active))
        row.setForeground(0, theme["text" if is_active else "muted"])
        row.setForeground(1, theme["removed" if record.failure else "muted"])
        hint = " Click for all of it as one change." if record.steps else ""
        row.explain(record.failure or record.about + hint)
        if declines := self._filtered(record, record.not_applied):
            self._add_not_applied(row, [site for site in declines if isinstance(site, Decline)])
        if note := already_fused(record):
            row.setText(1, "fused")
            row.explain(f"{note}.")
        return row

    def _add_not_applied(self, row: Row, declines: Sequence[Decline]) -> None:
        """The pass's own row counts only the causes that the user could do something about."""
        causes = causes_of(declines)
        notable = sum(cause.prospect.is_notable for cause in causes)
        if notable:
            row.setText(2, f"({notable:,})")
            row.setForeground(2, self._theme["warning"])
        not_applied = Row(f"not applied ({len(declines):,})")
        row.addChild(not_applied)
        not_applied.setForeground(0, self._theme["warning" if notable else "muted"])
        not_applied.explain(f"{count(len(declines), 'site')}, for {count(len(causes), 'reason')}")
        not_applied.hold(RowGroup("", declines, 0))

    def _fill(self, row: QTreeWidgetItem) -> None:
        if not isinstance(row, Row) or row.is_filled:
            return
        row.is_filled = True
        entries = grouped_rows(row.row_group.sites, row.row_group.level)
        shared = _shared_path([entry.title if isinstance(entry, RowGroup) else entry.subject for entry in entries])
        row.addChildren([self._row_of(entry, shared, row.row_group.level) for entry in entries])

    def _row_of(self, entry: Site | RowGroup, shared: str, level: int) -> Row:
        theme = self._theme
        if isinstance(entry, RowGroup):
            is_unsound = any(isinstance(site, Step) and site.problems for site in entry.sites)
            size = f"×{len(entry.sites):,}"
            row = Row(entry.title.removeprefix(shared), f"! {size}" if is_unsound else size)
            row.setForeground(1, theme["removed" if is_unsound else "muted"])
            first = entry.sites[0]
            if isinstance(first, Decline):
                row.explain(f"{len(entry.sites):,} sites, such as {first.subject}: {sentence(first.message)}")
            else:
                row.explain(f"{len(entry.sites):,} alike: {entry.title}")
            row.hold(entry)
        elif isinstance(entry, Step):
            figure, colour = _step_figure(entry)
            row = Row(entry.subject.removeprefix(shared), figure, entry.number)
            row.setForeground(1, theme[colour])
            row.explain(f"Step {entry.number}: {entry.rule.name}, {entry.subject}")
        else:
            reason = f"{reason_of(entry)}: " if level == 0 else ""  # deeper down, the parent row gives it
            row = Row(reason + entry.subject.removeprefix(shared), decline=entry)
            row.explain(f"{entry.subject}: {sentence(entry.message)}")
        return row

    def _show_switches(self) -> None:
        """A switch shows what was asked for while that is being traced, and what is so otherwise."""
        document = self._document
        self.blockSignals(True)
        for row in self.pass_rows.values():
            assert row.record
            is_fixed = document.loaded is None or row.record.origin is Origin.USER or row.record.name == LOAD
            on = self._is_wanted(row.record) if document.is_tracing and not is_fixed else row.record.enabled
            if document.loaded is not None:
                row.setCheckState(0, Qt.CheckState.Checked if on else Qt.CheckState.Unchecked)
            if is_fixed:
                row.setFlags(row.flags() & ~Qt.ItemFlag.ItemIsUserCheckable)
        if document.trace and not (document.is_complete or document.is_tracing or self._unfinished):
            self._unfinished = Row("The rest is not traced: press F5")
            self._unfinished.setForeground(0, self._theme["warning"])
            self.addTopLevelItem(self._unfinished)
        self.blockSignals(False)

    def _is_wanted(self, record: PassRecord) -> bool:
        """Whether the pass is on in the trace that is on its way."""
        options = self._document.options
        is_same_tool = self._document.trace and self._document.trace.options.optimizer == options.optimizer
        if not is_same_tool or (options.passes is None and not options.optimizer):
            return record.enabled
        return record.name not in options.skipped and (options.passes is None or record.name in options.passes)

    def _switched(self, changed: QTreeWidgetItem) -> None:
        from gkviewer.passes.pipeline import USER_PASS, choose_passes

        states = {name: row.checkState(0) == Qt.CheckState.Checked for name, row in self.pass_rows.items()}
        options = self._document.options
        if options.optimizer:
            rules = options.skipped - states.keys()
            self._document.retrace(passes=None, skipped=rules | {name for name, on in states.items() if not on})
            return
        # Passes that have not been traced yet have no row, and stay as they were asked for.
        states = dict.fromkeys(choose_passes(self._document.options.passes), True) | states
        self._document.retrace(passes=tuple(name for name, on in states.items() if on and name != USER_PASS))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        row = self.currentItem()
        # Enter works a switch, since Space plays.
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and isinstance(row, Row) and row.is_switch:
            assert row.record
            self.flip(row.record.name)
        else:
            super().keyPressEvent(event)

    @property
    def width_for_names(self) -> int:
        """What another tool's longest name needs, among the passes that changed something."""
        rows = (row for phase in self.phase_rows for row in phase.rows if row.record)
        widths = (QFontMetrics(row.font(0)).horizontalAdvance(row.text(0)) for row in rows)
        return max(widths, default=0) + _BESIDE_A_NAME

    def show_pass(self, name: str) -> None:
        if (row := self.pass_rows.get(name)) and row.record:
            self._document.show_pass(row.record)

    def flip(self, name: str) -> None:
        """Works a pass's switch."""
        if row := self.pass_rows.get(name):
            on = row.checkState(0) == Qt.CheckState.Checked
            row.setCheckState(0, Qt.CheckState.Unchecked if on else Qt.CheckState.Checked)
            self._show_switches()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        row = self.currentItem()
        if row and event.size().height() < event.oldSize().height():  # as when the results open
            self.scrollToItem(row)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._is_clicking = True
        super().mousePressEvent(event)
        self._is_clicking = False

    def _clicked(self, row: QTreeWidgetItem) -> None:
        """A click on a switch has started a new trace by now, and means nothing else."""
        if not isinstance(row, Row) or self._document.runners[0].status:
            return
        if row.childCount() or row.row_group.sites or (row.record and _has_page(row.record)):
            is_open = not row.isExpanded()
            self._chosen(row)
            row.setExpanded(is_open)

    def _chosen(self, row: QTreeWidgetItem | None) -> None:
        if not isinstance(row, Row):
            return
        if row.decline:
            self._document.show_decline(row.decline)
        elif row.row_group.level and isinstance(first := row.row_group.sites[0], Decline):
            self._document.show_decline(first)  # it stands for the others
        elif row.step is not None:
            self._document.go_to(row.step)
        elif row.record and _has_page(row.record) and not self._is_clicking:
            self._document.show_pass(row.record)

    def _rows_down_to(self, site: Site) -> list[Row]:
        """The rows from a site's pass down to its own. Empty if it has none, as when it is filtered out."""
        rows = [self.pass_rows.get(site.pass_name)]
        key = site_key(site)
        while rows[-1] and (rows[-1].childCount() or rows[-1].row_group.sites):
            self._fill(rows[-1])
            rows.append(next((row for row in rows[-1].rows if row.leads_to(key)), None))
        return [row for row in rows if row] if rows[-1] and len(rows) > 1 else []

    def _stands_for(self, row: Row, site: Site) -> bool:
        """Whether the user chose this row of a cause, and was shown its first site."""
        is_a_cause = isinstance(site, Decline) and row.row_group.level > 0
        return is_a_cause and row is self.currentItem() and row.row_group.sites[0] is site

    def _follow_soon(self) -> None:
        if not self.following.isActive():
            self.following.start()

    def _follow(self) -> None:
        """Makes the row of what the document shows the current one."""
        document = self._document
        row: QTreeWidgetItem | None
        if site := document.decline or document.step:
            rows = self._rows_down_to(site)
            row = next((each for each in rows if self._stands_for(each, site)), rows[-1] if rows else None)
        else:
            row = self.pass_rows.get(document.whole_pass.name) if document.whole_pass else self.topLevelItem(0)
        above = row.rows_above if isinstance(row, Row) else []
        self.blockSignals(True)
        # What was opened only to show a step closes again, so that the list stays short.
        for opened in self._opened_for_step:
            if opened not in above and opened is not row:
                opened.setExpanded(False)
        self._opened_for_step = [each for each in above if each in self._opened_for_step or not each.isExpanded()]
        for parent in above:
            if not parent.isExpanded():  # each call repaints the whole tree
                parent.setExpanded(True)
        if row:
            if not self.visualItemRect(row).intersects(self.viewport().rect()):
                self.scrollToItem(row, self.ScrollHint.PositionAtCenter)
            self.setCurrentItem(row)
        else:
            self.setCurrentIndex(QModelIndex())
        self.blockSignals(False)
