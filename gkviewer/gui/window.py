"""The main window, which puts the model and its views together."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication, QIcon, QResizeEvent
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

from gkviewer.formats.loading import FORMATS
from gkviewer.gui.canvas.finder import Finder
from gkviewer.gui.canvas.graph_view import GraphView
from gkviewer.gui.canvas.navigator import Navigator
from gkviewer.gui.dialogs.inputs import InputsDialog
from gkviewer.gui.dialogs.selftest import SelfTestDialog
from gkviewer.gui.menus.export_actions import ExportActions
from gkviewer.gui.menus.file import list_recent
from gkviewer.gui.menus.run import list_guards
from gkviewer.gui.menus.toolbar import Toolbar
from gkviewer.gui.menus.view import menus
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.gui.model.kernels import KernelModel
from gkviewer.gui.model.player import Player
from gkviewer.gui.model.preferences import Preferences, WindowLayout
from gkviewer.gui.model.rule_files import RuleFiles
from gkviewer.gui.model.runs import RunModel
from gkviewer.gui.model.scenes import SceneModel
from gkviewer.gui.model.search import SearchModel
from gkviewer.gui.model.why import WhyModel
from gkviewer.gui.panels.docks import Docks
from gkviewer.gui.panels.inspector.inspector import Inspector
from gkviewer.gui.panels.notices import Notices
from gkviewer.gui.panels.pass_tree import PassTree
from gkviewer.gui.panels.results.dock import ResultsDock
from gkviewer.gui.panels.start_page import StartPage
from gkviewer.gui.panels.status import Status
from gkviewer.gui.panels.timeline import Timeline
from gkviewer.gui.widgets.actions import Actions
from gkviewer.gui.widgets.basic import DOWN, label, native_keys, push_button, stack
from gkviewer.render.theme import font, theme_named
from gkviewer.support.text import one_line
from gkviewer.trace.trace import Options
from gkviewer.workers.pool import WorkerPool
from gkviewer.workspace.examples import EXAMPLES, Example, resource
from gkviewer.workspace.open import FilePair, Source

if TYPE_CHECKING:
    from gkviewer.gui.panels.results.results import ResultsPanel

FULL_SIZE = QSize(1500, 950)
_MESSAGE_MS = 6000
_ROOM_FOR_EXAMPLES = 600


class _Sidebar(QFrame):
    """Its foot gives way where the window is low."""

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
    def __init__(self, pool: WorkerPool, preferences: Preferences, room: QSize = FULL_SIZE) -> None:
        """Unless it remembers its size, it is no larger than `room`."""
        super().__init__()
        self.preferences = preferences
        self.theme_name = preferences.theme
        self.theme = theme = theme_named(self.theme_name)
        self._pool = pool
        self._style_application()
        self.document = document = Document(pool, self)
        self.scenes = SceneModel(document, pool)
        self.runs = RunModel(document, pool)
        self.kernels = KernelModel(document, self.runs, pool)
        self.why = WhyModel(document, pool)
        self.player = Player(document, self.scenes)
        self.search = SearchModel(document)
        self.inspector = Inspector(document, self.kernels, self.why, self.runs, pool, theme)
        self.numbers = self.inspector.numbers
        self.rule_files = RuleFiles(document)
        self.export_runner = JobRunner(pool.exporter, self)
        self.runners = [
            self.export_runner,
            self.runs.runner,
            *document.runners,
            self.scenes.runner,
            self.kernels.runner,
            self.runs.check_runner,
            self.why.runner,
            self.inspector.values.runner,
            *self.numbers.runners,
        ]
        self.passes = PassTree(document, theme)
        self.graph_view = GraphView(document, self.scenes, self.search, theme)
        self.navigator = Navigator(document, self.scenes, self.graph_view.canvas)
        self.docks = Docks(self.graph_view)
        self.notices = Notices(document, self.runs)
        self.timeline = Timeline(document, theme)
        self.finder = Finder(document, self.search)
        self.status = Status(document, self.runs, self.kernels, self.runners)
        self.exports = ExportActions(self, self.export_runner)
        self._results_dock = ResultsDock(self)
        self.inputs_dialog: InputsDialog | None = None
        self.selftest: SelfTestDialog | None = None
        self.start_page: StartPage | None = None
        self.node_menu = QMenu(self)
        self.example_buttons = [self._example_button(example) for example in EXAMPLES[:2]]
        self.more_examples = push_button("All examples and miscompiles…", "example")
        self.commands = Actions(self, menus(self))
        self._arrange(FULL_SIZE.boundedTo(room))
        self._connect()
        self._theme_views()

    @property
    def results(self) -> "ResultsPanel | None":
        return self._results_dock.results

    def _example_button(self, example: Example) -> QPushButton:
        made = push_button(example.title, "example")
        made.setToolTip(" ".join(example.story))
        made.clicked.connect(lambda: self.open_example(example))
        return made

    def _arrange(self, size: QSize) -> None:
        examples = stack(
            DOWN,
            [label("EXAMPLES", "heading"), *self.example_buttons, self.more_examples],
            margins=(14, 10, 14, 12),
            spacing=6,
        )
        self.docks.fill("Passes", _Sidebar(self.passes, examples), self.passes.filter)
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
        self.addToolBar(toolbar := Toolbar(self.commands, self.finder))
        self.compare_button = toolbar.compare
        self.graph_view.canvas.keys = self.commands.picture_keys
        self.setStatusBar(self.status)
        self.setWindowTitle("gkviewer")
        self.setWindowIcon(QIcon(str(resource("icons/gkviewer.svg"))))
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setAcceptDrops(True)
        self.resize(size)
        layout = self.preferences.layout
        self.restoreGeometry(layout.geometry)
        if not self.docks.restore(layout.docks, layout.results_are_sized):
            self.docks.reset(self.width())
        self.graph_view.setFocus()

    def _connect(self) -> None:
        document = self.document
        changes = (document.moved, document.grew, self.scenes.ready, self.scenes.outdated, self.runs.settings_changed)
        for signal in (*changes, document.selection_changed, *(runner.status_changed for runner in document.runners)):
            signal.connect(self.commands.refresh_soon)
        document.opened.connect(self._opened)
        self.runs.compared.connect(self._results_dock.refresh)
        for signal in (self.kernels.changed, self.numbers.tinted):
            signal.connect(self._show_heatmap)
        self.runs.bisected.connect(self._make_room_for_fault)
        self.graph_view.check.clicked.connect(self.commands["check"].trigger)
        self.runs.checked.connect(self.docks.panels["Inspector"].show)
        self.notices.save_reproducer.clicked.connect(self.commands["reproducer"].trigger)
        self.player.changed.connect(self._show_playing)
        self.inspector.node_chosen.connect(self.navigator.reveal)
        self.inspector.link_followed.connect(self.navigator.visit)
        self.graph_view.breadcrumbs.chosen.connect(self.navigator.enter)
        self.navigator.said.connect(self.say)
        self.navigator.changed.connect(self.commands.refresh)
        for panel in self.docks.panels.values():
            panel.visibilityChanged.connect(lambda _: self.commands.refresh())
        self.graph_view.canvas.menu_wanted.connect(self._show_node_menu)
        self.more_examples.clicked.connect(self.toggle_start_page)
        self.commands.menus["Guards"].aboutToShow.connect(partial(list_guards, self))
        for signal in (document.moved, document.failed, self.runs.compared):
            signal.connect(lambda *_: self._leave_start_page())
        self.finder.found.connect(self.navigator.reveal)
        self.finder.said.connect(self.say)
        for field in (self.finder, self.passes.filter):
            field.escaped.connect(self.graph_view.setFocus)
        self.status.cancel.clicked.connect(self.cancel)
        self.commands.menus["Open recent"].aboutToShow.connect(partial(list_recent, self))
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)

    def open(self, source: Source, options: Options | None = None) -> None:
        """Another file keeps the user's own choice of passes, rules and fast math, and no more."""
        last = self.document.options if self.document.example is None and self.document.saved is None else Options()
        self.document.open(source, options or Options(last.passes, last.fast_math, rules=self.rule_files.paths))

    def open_example(self, example: Example) -> None:
        self.document.open(example.path, example.options, example)

    def toggle_start_page(self) -> None:
        if self._pages.currentWidget() is not self._rows:
            self._leave_start_page()
            return
        if self.start_page is None:
            self.start_page = StartPage()
            self.start_page.chosen.connect(self.open_example)
            self.start_page.open_button.clicked.connect(self.commands["open"].trigger)
            self.start_page.back_button.clicked.connect(self._leave_start_page)
            self._pages.addWidget(self.start_page)
        self.player.pause()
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
        mark = " (unguarded)" if self.document.trace and self.document.trace.options.unguard else ""
        self.setWindowTitle(f"{one_line((self.document.source or self.document.graph).name, 80)}{mark} – gkviewer")
        if path and not path.is_relative_to(resource("")):
            self.preferences.remember(path)

    def say(self, message: str) -> None:
        self.status.showMessage(message, _MESSAGE_MS)

    def cancel(self) -> None:
        if any(runner.status for runner in self.runners):
            self.say("Cancelled")
            for runner in self.runners:
                runner.cancel()
            self.kernels.cancel()
            self.numbers.cancel()
        elif self.scenes.view.cone:
            self.scenes.set_view(cone=None)
        elif self.finder.text():
            self.finder.clear()
        else:
            self.document.select(None)
            self.graph_view.banner.hide()
            self._leave_start_page()
        self.player.pause()
        self.graph_view.setFocus()

    def _make_room_for_fault(self) -> None:
        found = self.runs.bisection
        if found and found.shown_at is not None and self.height() < FULL_SIZE.height():
            self.docks.panels["Results"].hide()
        self.commands.refresh()

    def toggle_heatmap(self, by_error: bool) -> None:
        """Each of the two takes the other's place."""
        chosen, other = (self.numbers, self.kernels) if by_error else (self.kernels, self.numbers)
        if other.is_tinted:
            other.toggle_heatmap()
        chosen.toggle_heatmap()

    def _show_heatmap(self) -> None:
        self.graph_view.set_heatmap(self.numbers.heatmap or self.kernels.heatmap)

    def begin_filter(self) -> None:
        self.docks.panels["Passes"].show()
        self.passes.filter.setFocus()
        self.passes.filter.selectAll()

    def show_inputs(self) -> None:
        self.inputs_dialog = self.inputs_dialog or InputsDialog(self.document, self.runs, self)
        self.inputs_dialog.show()
        self.inputs_dialog.activateWindow()

    def show_selftest(self) -> None:
        if self.selftest is None:
            self.selftest = SelfTestDialog(self._pool.selftester, self.theme, self, lambda: self.exports.sources)
            self.selftest.calibrated.connect(self.kernels.refresh)
        if not self.selftest.isVisible():
            self.selftest.theme = self.theme
            self.selftest.start(self.runs.device)
        self.selftest.show()
        self.selftest.activateWindow()

    def choose_theme(self, name: str) -> None:
        self.theme_name = self.preferences.theme = name
        self._apply_theme()

    def _apply_theme(self) -> None:
        self.theme = theme_named(self.theme_name)
        self._style_application()
        self._theme_views()

    def _style_application(self) -> None:
        QApplication.setFont(font(13))
        QApplication.setPalette(self.theme.palette())
        self.setStyleSheet(self.theme.style_sheet())

    def _theme_views(self) -> None:
        for view in (self.passes, self.graph_view, self.docks, self.inspector, self.notices, self.timeline):
            view.set_theme(self.theme)
        self.commands.set_theme(self.theme, {"compare": "on_accent"})
        self._show_playing()
        self._results_dock.fill()

    def _show_playing(self) -> None:
        self.commands["play"].setIcon(self.theme.icon("pause" if self.player.isActive() else "play"))
        self.commands.refresh()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        path, *others = (Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile())
        if path.suffix.lower() in (".npz", ".npy"):
            self.runs.set_inputs(path)
            self.show_inputs()
        else:
            is_pair = len(others) == 1 and others[0].suffix.lower() in FORMATS
            self.open(FilePair(path, others[0]) if is_pair else path)

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.exports.holds_window_open():
            event.ignore()
            return
        if self.isVisible():
            self.preferences.layout = WindowLayout(
                self.saveGeometry(), self.docks.arrangement, self.docks.results_are_sized
            )
        self.hide()
        if self.selftest:
            self.selftest.reject()
        self.player.stop()
        self.rule_files.timer.stop()
        self.search.look_for("")
        self.kernels.cancel()
        self.numbers.cancel()
        for runner in (*self.runners, self.inspector.pictures.runner):
            runner.cancel()
        self._pool.close()
