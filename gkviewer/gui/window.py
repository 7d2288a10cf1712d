"""The main window, which puts the model and its views together."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QResizeEvent
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QMainWindow,
    QMenu,
    QPushButton,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from gkviewer.formats.loading import FORMATS, OTHER_SPELLINGS
from gkviewer.gui.canvas.finder import Finder
from gkviewer.gui.canvas.graph_view import GraphView
from gkviewer.gui.canvas.navigator import Navigator
from gkviewer.gui.canvas.viewpoint import Viewpoint
from gkviewer.gui.dialogs.files import FileDialogs
from gkviewer.gui.dialogs.host import HostDialog
from gkviewer.gui.dialogs.inputs import InputsDialog
from gkviewer.gui.dialogs.key_sheet import KeySheet
from gkviewer.gui.dialogs.onnxruntime import OnnxRuntimeDialog
from gkviewer.gui.dialogs.palette import Palette
from gkviewer.gui.dialogs.selftest import SelfTestDialog
from gkviewer.gui.export_actions import ExportActions
from gkviewer.gui.menus.devices import device_menu
from gkviewer.gui.menus.file import file_menu
from gkviewer.gui.menus.help import examples_menu, help_menu
from gkviewer.gui.menus.navigate import graph_menu, step_menu
from gkviewer.gui.menus.palette_choices import palette_choices
from gkviewer.gui.menus.run import run_menu
from gkviewer.gui.menus.toolbar import Toolbar
from gkviewer.gui.menus.view import view_menu
from gkviewer.gui.model.models import Models
from gkviewer.gui.model.preferences import Preferences, WindowLayout
from gkviewer.gui.panels.docks import Docks
from gkviewer.gui.panels.inspector.inspector import Inspector
from gkviewer.gui.panels.layers.dock import LayersDock
from gkviewer.gui.panels.notices import Notices
from gkviewer.gui.panels.optimizer_choice import OptimizerChoice
from gkviewer.gui.panels.pass_tree import PassTree
from gkviewer.gui.panels.results.dock import ResultsDock
from gkviewer.gui.panels.start_page import StartPage
from gkviewer.gui.panels.status import Status
from gkviewer.gui.panels.timeline import Timeline
from gkviewer.gui.widgets.actions import Actions, Submenu
from gkviewer.gui.widgets.basic import DOWN, label, native_keys, push_button, stack
from gkviewer.render.theme import font
from gkviewer.support.text import one_line
from gkviewer.trace.trace import Options
from gkviewer.workers.pool import WorkerPool
from gkviewer.workspace.examples import EXAMPLES, Example, resource
from gkviewer.workspace.open import FilePair, Source

if TYPE_CHECKING:
    from gkviewer.gui.panels.results.results import ResultsPanel

FULL_SIZE = QSize(1500, 950)
_FRAME = QSize(16, 48)
"""What a window manager may add around the window."""
_MESSAGE_MS = 6000
_ROOM_FOR_EXAMPLES = 600


class _Sidebar(QFrame):
    """The pass tree above the example buttons, which are hidden when the window is low."""

    def __init__(self, body: QWidget, foot: QWidget) -> None:
        super().__init__()
        self._foot = foot
        self.setObjectName("panel")
        layout = QVBoxLayout(self)
        layout.setSpacing(0)
        layout.setContentsMargins(0, 0, 0, 0)
        for part in (body, foot):
            layout.addWidget(part)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._foot.setVisible(self.height() >= _ROOM_FOR_EXAMPLES)


class Window(QMainWindow):
    """Makes the models and the views, and connects them. Nothing that it makes knows of it."""

    def __init__(self, pool: WorkerPool, preferences: Preferences, room: QSize = FULL_SIZE) -> None:
        """Unless it remembers its size, it is no larger than `room`."""
        super().__init__()
        self._pool = pool
        self.models = models = Models(pool, preferences, self)
        self.document = document = models.document
        self.scenes = models.scenes
        self.runs = models.runs
        theme = models.themes.theme
        self._style_application()
        self.inspector = Inspector(models, pool)
        self.passes = PassTree(document, theme)
        self.optimizer_choice = OptimizerChoice(document)
        self._optimizer_row = stack(DOWN, [self.optimizer_choice], margins=(12, 2, 12, 6))
        self.graph_view = GraphView(document, self.scenes, models.search, theme)
        self.navigator = Navigator(document, self.scenes, self.graph_view.canvas)
        self.docks = Docks(self.graph_view)
        self.notices = Notices(document, self.runs, models.sizes)
        self.timeline = Timeline(document, theme)
        self.finder = Finder(document, models.search)
        self.viewpoint = Viewpoint(models, self.graph_view, self.finder)
        self._files = FileDialogs(models, self)
        self.exports = ExportActions(models, self.graph_view, self.viewpoint, self._files, pool.export, self)
        self.runners = [self.exports.runner, *models.runners, self.inspector.values.runner]
        """Those whose work the status bar shows, and Cancel stops."""
        self.status = Status(document, self.runs, models.kernels, self.runners)
        self._results_dock = ResultsDock(models, self.docks, self.navigator)
        self.layers = LayersDock(models, self.docks, self.navigator)
        self.inputs_dialog: InputsDialog | None = None
        self.selftest: SelfTestDialog | None = None
        self.start_page: StartPage | None = None
        self.node_menu = QMenu(self)
        self.example_buttons = [self._example_button(example) for example in EXAMPLES[:2]]
        self.more_examples = push_button("All examples and miscompiles…", "example")
        self.commands = Actions(self, self._menus())
        self._arrange(FULL_SIZE.boundedTo(room))
        self._follow_models()
        self._connect_views()
        self._theme_views()

    @property
    def results(self) -> "ResultsPanel | None":
        return self._results_dock.results

    def _menus(self) -> list[Submenu]:
        models = self.models
        devices = device_menu(models, self._show_onnxruntime_settings, self._ask_for_host)
        return [
            file_menu(models, self._files, self.exports, quit=self.close),
            view_menu(models, self.graph_view, self.docks),
            step_menu(models, self._begin_filter),
            graph_menu(models, self.navigator, self.finder),
            run_menu(models, self._files, self.cancel, self._show_inputs, devices),
            examples_menu(models, self._toggle_start_page),
            help_menu(self._show_palette, self._show_keys, self._show_selftest, parent=self),
        ]

    def _example_button(self, example: Example) -> QPushButton:
        made = push_button(example.title, "example")
        made.setToolTip(" ".join(example.story))
        made.clicked.connect(lambda: self.models.open_example(example))
        return made

    def _arrange(self, size: QSize) -> None:
        examples = stack(
            DOWN,
            [label("EXAMPLES", "heading"), *self.example_buttons, self.more_examples],
            margins=(14, 10, 14, 12),
            spacing=6,
        )
        passes = stack(DOWN, [self._optimizer_row, self.passes], stretch=self.passes)
        self.docks.fill("Passes", _Sidebar(passes, examples), self.passes.filter)
        self.docks.fill("Inspector", stack(DOWN, [self.inspector], "panel"))
        self.graph_view.add_path_bar(self.commands["back"], (self.commands[id] for id in ("grouped", "kernels-closed")))
        self._rows = stack(DOWN, [self.notices, self.docks, self.timeline], stretch=self.docks)
        self._pages = QStackedWidget()
        self._pages.addWidget(self._rows)
        self.setCentralWidget(self._pages)
        self.node_menu.addActions([self.commands[id] for id in ("producers", "consumers", "fold")])
        self.node_menu.addSeparator()
        self.node_menu.addActions([self.commands["why"], self.commands["why-apart"]])
        self._pair_hint = self.node_menu.addAction(native_keys("Ctrl+click a second node to ask about two"))
        self._pair_hint.setEnabled(False)
        toolbar = Toolbar(self.commands, self.finder, self.runs)
        self.addToolBar(toolbar)
        self.compare_button = toolbar.compare
        self.device_button = toolbar.device
        self.graph_view.canvas.keys = self.commands.picture_keys
        self.setStatusBar(self.status)
        self.setWindowTitle("gkviewer")
        self.setWindowIcon(QIcon(str(resource("icons/gkviewer.svg"))))
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setAcceptDrops(True)
        self.resize(size)
        layout = self.models.preferences.layout
        self.restoreGeometry(layout.geometry)
        if not self.docks.restore(layout.docks, layout.results_are_sized):
            self.docks.reset(self.width())
        self.graph_view.setFocus()

    def maximize_if_tight(self, screen: QSize) -> None:
        """Fills a small screen, where the title bar would otherwise push the status bar out of sight."""
        is_new = self.models.preferences.layout.geometry.isEmpty()
        if is_new and self.size().boundedTo(screen - _FRAME) != self.size():
            self.setWindowState(Qt.WindowState.WindowMaximized)

    def _follow_models(self) -> None:
        models = self.models
        document = self.document
        may_change_commands = (
            document.moved,
            document.grew,
            document.selection_changed,
            self.scenes.ready,
            self.scenes.outdated,
            self.runs.settings_changed,
            *(runner.status_changed for runner in document.runners),
        )
        for signal in may_change_commands:
            signal.connect(self.commands.refresh_soon)
        document.opened.connect(self._opened)
        document.completed.connect(lambda: self.docks.widen_passes(self.passes.width_for_names))
        for signal in (document.moved, document.failed, self.runs.compared):
            signal.connect(lambda *_: self._leave_start_page())
        models.kernels.changed.connect(self._show_heatmap)
        models.node_errors.heatmap_changed.connect(self._show_heatmap)
        models.layers.heatmap_changed.connect(self._show_heatmap)
        self.runs.bisected.connect(self._make_room_for_fault)
        self.runs.checked.connect(self.docks.panels["Inspector"].show)
        models.player.changed.connect(self._show_playing)
        models.themes.changed.connect(self._style_application)
        models.themes.changed.connect(self._theme_views)

    def _connect_views(self) -> None:
        self.graph_view.check.clicked.connect(self.commands["check"].trigger)
        self.graph_view.breadcrumbs.chosen.connect(self.navigator.enter)
        self.graph_view.canvas.menu_wanted.connect(self._show_node_menu)
        self.notices.save_reproducer.clicked.connect(self.commands["reproducer"].trigger)
        self.notices.sizes.more.clicked.connect(self._show_inputs)
        self.notices.sizes.done.connect(self.graph_view.setFocus)
        self.inspector.node_chosen.connect(self.navigator.reveal)
        self.inspector.link_followed.connect(self.navigator.visit)
        self.navigator.changed.connect(self.commands.refresh)
        self.finder.found.connect(self.navigator.reveal)
        self._results_dock.shown.connect(self.graph_view.banner.hide)
        self._results_dock.shown.connect(self.commands.refresh)
        self._results_dock.shown.connect(self._make_room_for_results)
        self.layers.shown.connect(self.graph_view.banner.hide)
        self.layers.shown.connect(self.commands.refresh)
        self.layers.status_message.connect(self.say)
        self.exports.may_close.connect(self.close)
        self.more_examples.clicked.connect(self._toggle_start_page)
        self.status.cancel.clicked.connect(self.cancel)
        for signal in (self.navigator.status_message, self.finder.status_message, self.exports.status_message):
            signal.connect(self.say)
        for panel in self.docks.panels.values():
            panel.visibilityChanged.connect(lambda _: self.commands.refresh())
        for field in (self.finder, self.passes.filter):
            field.escaped.connect(self.graph_view.setFocus)

    def open(self, source: Source, options: Options | None = None) -> None:
        self.models.open(source, options)

    def _toggle_start_page(self) -> None:
        if self._pages.currentWidget() is not self._rows:
            self._leave_start_page()
            return
        if self.start_page is None:
            self.start_page = StartPage()
            self.start_page.chosen.connect(self.models.open_example)
            self.start_page.open_button.clicked.connect(self.commands["open"].trigger)
            self.start_page.back_button.clicked.connect(self._leave_start_page)
            self._pages.addWidget(self.start_page)
        self.models.player.pause()
        self._pages.setCurrentWidget(self.start_page)
        self.start_page.setFocus()

    def _leave_start_page(self) -> None:
        if self._pages.currentWidget() is not self._rows:
            self._pages.setCurrentWidget(self._rows)
            self.graph_view.setFocus()

    def _show_node_menu(self, at: QPoint) -> None:
        self.commands.refresh()
        self._pair_hint.setVisible(self.document.partner is None)
        self.node_menu.popup(at)

    def _opened(self) -> None:
        path = self.document.graph.path
        self._optimizer_row.setVisible(self.document.loaded is not None)
        mark = " (unguarded)" if self.document.trace and self.document.trace.options.unguard else ""
        self.setWindowTitle(f"{one_line((self.document.source or self.document.graph).name, 80)}{mark} – gkviewer")
        if path and not path.is_relative_to(resource("")):
            self.models.preferences.remember(path)

    def say(self, message: str) -> None:
        self.status.showMessage(message, _MESSAGE_MS)

    def cancel(self) -> None:
        """What Escape does: it stops any work, or else undoes the innermost narrowing of the view."""
        if any(runner.status for runner in self.runners):
            self.say("Cancelled")
            self._cancel_jobs()
        elif self.scenes.view.cone:
            self.scenes.set_view(cone=None)
        elif self.finder.text():
            self.finder.clear()
        else:
            self.document.select(None)
            self.graph_view.banner.hide()
            self._leave_start_page()
        self.models.player.pause()
        self.graph_view.setFocus()

    def _make_room_for_results(self) -> None:
        """On a low screen, an example's story gives way, unless it explains a difference."""
        comparison = self.runs.comparison
        if comparison and comparison.verdict != "different" and self.height() < FULL_SIZE.height():
            self.notices.dismiss_story.trigger()

    def _make_room_for_fault(self) -> None:
        found = self.runs.bisection
        if found and found.shown_at is not None and self.height() < FULL_SIZE.height():
            self.docks.panels["Results"].hide()
        self.commands.refresh()

    def _cancel_jobs(self) -> None:
        self.exports.runner.cancel()
        self.inspector.values.runner.cancel()
        self.models.cancel()

    def _show_heatmap(self) -> None:
        self.graph_view.set_heatmap(self.models.heatmap)

    def _begin_filter(self) -> None:
        self.docks.panels["Passes"].show()
        self.passes.filter.setFocus()
        self.passes.filter.selectAll()

    def _show_inputs(self) -> None:
        self.inputs_dialog = self.inputs_dialog or InputsDialog(self.document, self.runs, self)
        self.inputs_dialog.show()
        self.inputs_dialog.activateWindow()

    def _show_onnxruntime_settings(self) -> None:
        OnnxRuntimeDialog(self.runs, self).show()

    def _ask_for_host(self) -> None:
        HostDialog(self.models, self).show()

    def _show_palette(self) -> None:
        Palette(palette_choices(self.commands, self.passes), self.models.themes.theme, self).show()

    def _show_keys(self) -> None:
        KeySheet(self.commands.sections, self).show()

    def _show_selftest(self) -> None:
        theme = self.models.themes.theme
        if self.selftest is None:
            self.selftest = SelfTestDialog(self._pool.device, theme, self, lambda: self.models.source_files)
            self.selftest.calibrated.connect(self.models.kernels.refresh)
        if not self.selftest.isVisible():
            self.selftest.theme = theme
            self.selftest.host = self.runs.host
            self.selftest.start(self.runs.device)
        self.selftest.show()
        self.selftest.activateWindow()

    def _style_application(self) -> None:
        theme = self.models.themes.theme
        QApplication.setFont(font(13))
        QApplication.setPalette(theme.palette())
        self.setStyleSheet(theme.style_sheet())

    def _theme_views(self) -> None:
        theme = self.models.themes.theme
        for view in (self.passes, self.graph_view, self.docks, self.inspector, self.notices, self.timeline):
            view.set_theme(theme)
        self.commands.set_theme(theme, {"compare": "on_accent"})
        self._show_playing()
        self._results_dock.fill()
        self.layers.fill()

    def _show_playing(self) -> None:
        icon = "pause" if self.models.player.isActive() else "play"
        self.commands["play"].setIcon(self.models.themes.theme.icon(icon))
        self.commands.refresh()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        path, *others = (Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile())
        if path.suffix.lower() in (".npz", ".npy"):
            self.runs.set_inputs(path)
            self._show_inputs()
        else:
            is_pair = len(others) == 1 and others[0].suffix.lower() in FORMATS | OTHER_SPELLINGS
            self.open(FilePair(path, others[0]) if is_pair else path)

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.exports.holds_window_open():
            event.ignore()
            return
        if self.isVisible():
            self.models.preferences.layout = WindowLayout(
                self.saveGeometry(), self.docks.arrangement, self.docks.results_are_sized
            )
        self.hide()
        if self.selftest:
            self.selftest.reject()
        self.models.close()
        self._cancel_jobs()
        self.inspector.pictures.runner.cancel()
        self.inspector.docs.runner.cancel()
        self._pool.close()
