"""The rows of the pass tree."""

import html
from collections.abc import Hashable
from functools import cached_property

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTreeWidgetItem

from gkviewer.gui.panels.tree_groups import RowGroup, Site
from gkviewer.support.text import one_line
from gkviewer.trace.trace import Decline, PassRecord, Step


class Row(QTreeWidgetItem):
    """A row for a phase, a pass, a group of sites, one step or one declined site.

    Its second and third texts are figures, which `FiguresDelegate` draws in the tree's one column.
    """

    def __init__(self, text: str, figure: str = "", step: int | None = None, decline: Decline | None = None) -> None:
        super().__init__([one_line(text, 80), figure])
        self.step = step
        self.decline = decline
        self.record: PassRecord | None = None
        self.row_group = RowGroup("", (), 0)
        """The sites below it. Their rows are made when it first opens."""
        self.is_filled = False

    def explain(self, text: str) -> None:
        self.setToolTip(0, f"<p>{html.escape(text)}</p>")

    def hold(self, row_group: RowGroup) -> None:
        self.row_group = row_group
        if row_group.sites:
            self.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)

    @cached_property
    def _keys(self) -> set[Hashable]:
        return {self.step, self.decline and site_key(self.decline), *map(site_key, self.row_group.sites)}

    def leads_to(self, key: Hashable) -> bool:
        return key in self._keys

    @property
    def is_switch(self) -> bool:
        return self.record is not None and bool(self.flags() & Qt.ItemFlag.ItemIsUserCheckable)

    @property
    def rows(self) -> list["Row"]:
        return [row for row in map(self.child, range(self.childCount())) if isinstance(row, Row)]

    @property
    def rows_above(self) -> list["Row"]:
        """Those that must be open for it to be seen, outermost first."""
        parent = self.parent()
        return [*parent.rows_above, parent] if isinstance(parent, Row) else []


def site_key(site: Site) -> Hashable:
    return site.number if isinstance(site, Step) else (site.rule.name, site.guard, site.matched, site.culprit)
