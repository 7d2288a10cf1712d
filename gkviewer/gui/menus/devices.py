"""The Device menu, under Run and beside Compare: this machine's devices, and those of the user's hosts."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu

from gkviewer.backends.registry import DEVICES
from gkviewer.gui.model.models import Models
from gkviewer.gui.model.runs import RunModel
from gkviewer.gui.widgets.actions import Command, Submenu
from gkviewer.remote.ssh import configured_hosts
from gkviewer.runtime.config import AUTO

TITLE = "Device"
_ANOTHER_HOST = "Another host…"


def device_menu(
    models: Models, show_onnxruntime_settings: Callable[[], None], ask_for_host: Callable[[], None]
) -> Submenu:
    runs = models.runs

    def device(name: str) -> Command:
        choose = partial(runs.choose_device, name, None)
        return Command(f"device-{name}", name, choose, checked=partial(_is_chosen, runs, name, None))

    entries = [
        *map(device, (AUTO, *DEVICES)),
        None,
        Command("another-host", _ANOTHER_HOST, ask_for_host),
        None,
        Command("onnxruntime-settings", "onnxruntime's settings…", show_onnxruntime_settings),
    ]
    return Submenu(TITLE, entries, fill=partial(_list_hosts, models))


def _is_chosen(runs: RunModel, device: str, host: str | None) -> bool:
    return (runs.device.partition(":")[0], runs.host) == (device, host)


def _list_hosts(models: Models, menu: QMenu) -> None:
    """Gives each host a submenu of devices. The ssh config is read each time, so that a new host shows at once."""
    runs = models.runs
    for old in menu.findChildren(QMenu):
        menu.removeAction(old.menuAction())
        old.deleteLater()
    below_hosts = next(action for action in menu.actions() if action.text() == _ANOTHER_HOST)
    for host in dict.fromkeys(filter(None, [*configured_hosts(), *models.preferences.hosts, runs.host])):
        submenu = QMenu(host.replace("&", "&&"), menu)
        entry = menu.insertMenu(below_hosts, submenu)
        entry.setCheckable(True)
        entry.setChecked(host == runs.host)
        for name in (AUTO, *DEVICES):
            action = submenu.addAction(name, partial(runs.choose_device, name, host))
            action.setCheckable(True)
            action.setChecked(_is_chosen(runs, name, host))
