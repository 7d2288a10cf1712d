"""All that the command palette offers: every entry of every menu, and each pass of the open trace."""

from collections.abc import Iterator
from functools import partial

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QMenu

from gkviewer.gui.dialogs.palette import Choice
from gkviewer.gui.panels.pass_tree import PassTree
from gkviewer.gui.widgets.actions import Actions
from gkviewer.support.text import count

_INSIDE = " › "


def palette_choices(commands: Actions, passes: PassTree) -> list[Choice]:
    commands.refresh()
    titles = (section.title.replace("&", "") for section in commands.sections)
    in_menus = [choice for title in titles for choice in _in_menu(commands.menus[title], (title,))]
    # Submenus have a hundred guards and miscompiles, which would bury the rest.
    return sorted([*in_menus, *_of_passes(passes)], key=lambda choice: _INSIDE in choice.place)


def _in_menu(menu: QMenu, path: tuple[str, ...]) -> Iterator[Choice]:
    menu.aboutToShow.emit()  # some menus are filled only then
    place = _INSIDE.join(path[-2:])
    inner_menus = {inner.menuAction(): inner for inner in menu.findChildren(QMenu)}
    for action in menu.actions():
        title, _, remark = action.text().replace("&&", "&").partition("\t")
        if action in inner_menus:
            yield from _in_menu(inner_menus[action], (*path, title))
        elif not action.isSeparator():
            keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
            where = f"{place}: {remark}" if remark else place
            is_enabled = action.isEnabled() and menu.isEnabled()
            yield Choice(f"{title}  ✓" if action.isChecked() else title, where, keys, action.trigger, is_enabled)


def _of_passes(passes: PassTree) -> Iterator[Choice]:
    """Showing each pass as one change, and working its switch."""
    for name, row in passes.pass_rows.items():
        assert row.record
        place = f"Pass, {count(len(row.record.steps), 'rewrite')}"
        yield Choice(name, place, "", partial(passes.show_pass, name))
        if row.is_switch:
            yield Choice(
                f"Switch {name} {'off' if row.record.enabled else 'on'}", "Pass", "", partial(passes.flip, name)
            )
