"""What the graph needs, where the values come from, and the sizes of its symbolic dimensions."""

from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QDialog,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QPushButton,
    QSpinBox,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gkviewer.analysis.bind_dims import symbols_of
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.runs import MAX_SEED, RunModel
from gkviewer.gui.widgets.basic import ACROSS, DOWN, ElidedLabel, fit_columns, label, size_field, stack, table
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.collectives import MAX_RANKS, ranks_of
from gkviewer.render.theme import font
from gkviewer.support.text import one_line

_MAX_ROWS = 500
_MAX_FIELDS = 12
_REPLICATED = 3


def _needed(graph: Graph) -> list[Node]:
    """The inputs; then the parameters that have no weights, that ONNX lists as inputs, or that PyTorch updates."""
    optional = (
        node for node in graph.of_op("Parameter") if "value" not in node.attrs or graph.format in ("onnx", "pt2")
    )
    return [*graph.of_op("Input"), *optional][:_MAX_ROWS]


def _button(title: str) -> QPushButton:
    return QPushButton(title, autoDefault=False)  # Enter belongs to the size that is being typed


class InputsDialog(QDialog):
    """Lists the graph's inputs, and sets the file of values, the seed, the ranks and the symbolic sizes."""

    def __init__(self, document: Document, runs: RunModel, parent: QWidget) -> None:
        super().__init__(parent)
        self.table = table("Inputs", ["Input", "Type", "Values", "On all ranks"])
        self.file = ElidedLabel()
        self.problem = label(style="problem", wrap=True)
        self.choose = _button("Choose an .npz or .npy…")
        self.forget = _button("Forget it")
        self.done_button = _button("Done")
        self.seed = QSpinBox(maximum=MAX_SEED, value=runs.seed)
        self.ranks = QSpinBox(minimum=1, maximum=MAX_RANKS)
        self.ranks.setKeyboardTracking(False)
        self.sizes: dict[str, QLineEdit] = {}
        self._document = document
        self._runs = runs
        fields = QWidget()
        self._fields = QFormLayout(fields)
        self._fields.setContentsMargins(0, 0, 0, 0)
        hint = label("Binding a size traces again, and folds the shape arithmetic away.", "muted", wrap=True)
        self._sizes_part = stack(DOWN, [label("SIZES", "heading"), fields, hint], margins=(0, 8, 0, 0), spacing=7)
        about_ranks = label("Ranks that an AllReduce spans, simulated on one device")
        self._ranks_part = stack(ACROSS, [about_ranks, self.ranks, None], spacing=10)
        self._arrange()
        self.ranks.valueChanged.connect(lambda ranks: document.retrace(ranks=ranks))
        self.table.itemChanged.connect(self._declare_replicated)
        self.choose.clicked.connect(self._choose_file)
        self.forget.clicked.connect(lambda: runs.set_inputs(None))
        self.done_button.clicked.connect(self.accept)
        self.seed.valueChanged.connect(runs.set_seed)
        document.opened.connect(self._refresh)
        document.failed.connect(self._show_failure)
        runs.settings_changed.connect(self._refresh)
        self._refresh()

    def _arrange(self) -> None:
        self.setWindowTitle("Inputs")
        self.table.setRootIsDecorated(False)
        self.table.setObjectName("boxed")
        for field, name in ((self.seed, "Seed"), (self.ranks, "Ranks")):
            field.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
            field.setAccessibleName(name)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(18, 16, 18, 16)
        layout.setSpacing(9)
        layout.addWidget(label("WHAT THE GRAPH NEEDS", "heading"))
        layout.addWidget(self.table, 1)
        layout.addWidget(stack(ACROSS, [self.choose, self.file, self.forget], spacing=10, stretch=self.file))
        layout.addWidget(self.problem)
        layout.addWidget(stack(ACROSS, [label("Other values are made up from the seed"), self.seed, None], spacing=10))
        layout.addWidget(self._ranks_part)
        layout.addWidget(self._sizes_part)
        layout.addWidget(stack(ACROSS, [None, self.done_button]))
        self.resize(620, 500)

    def _choose_file(self) -> None:
        folder = self._runs.inputs or self._document.graph.path or Path()
        kinds = "NumPy arrays (*.npz *.NPZ *.npy *.NPY)"
        name, _ = QFileDialog.getOpenFileName(self, "Choose inputs", str(folder.parent), kinds)
        if name:
            self._runs.set_inputs(Path(name))

    def _refresh(self) -> None:
        document = self._document
        runs = self._runs
        self.file.setText(one_line(runs.inputs.name, 80) if runs.inputs else "")
        self.forget.setVisible(runs.inputs is not None)
        self.problem.setText(one_line(runs.inputs_problem, 600))
        self.problem.setVisible(bool(runs.inputs_problem))
        with QSignalBlocker(self.seed):
            self.seed.setValue(runs.seed)
        self.table.clear()
        for node in _needed(document.loaded or document.trace_index.history.loaded):
            row = QTreeWidgetItem([one_line(node.name, 48), one_line(str(node.type), 60), self._source_of(node)])
            row.setFont(1, font(12, mono=True))
            self._add_tick_box(row, node)
            self.table.addTopLevelItem(row)
        fit_columns(self.table)
        self._show_ranks()
        symbols = (
            symbols_of(document.loaded) if document.loaded else [*document.options.dims, *document.summary.symbols]
        )
        self._show_sizes(list(dict.fromkeys(symbols))[:_MAX_FIELDS] if document.can_bind else [])

    def _source_of(self, node: Node) -> str:
        if node.name in self._runs.given:
            return "from your file"
        return "the model's own" if "value" in node.attrs else "made up"

    def _add_tick_box(self, row: QTreeWidgetItem, node: Node) -> None:
        """A parameter is always equal on all ranks, and so is an input that the file marks."""
        is_given = node.op != "Input" or bool(node.attrs.get("replicated"))
        declared = {node.name, str(node.attrs.get("position"))} & self._document.options.replicated
        row.setText(_REPLICATED, "replicated")
        if not is_given:
            row.setData(_REPLICATED, Qt.ItemDataRole.UserRole, node.id)
            row.setCheckState(_REPLICATED, Qt.CheckState.Checked if declared else Qt.CheckState.Unchecked)

    def _show_ranks(self) -> None:
        graph = self._document.loaded
        has_ranks = graph is not None and any(node.op == "AllReduce" for node in graph.nodes.values())
        self._ranks_part.setVisible(has_ranks)
        self.table.setColumnHidden(_REPLICATED, not has_ranks)
        with QSignalBlocker(self.ranks):
            self.ranks.setValue(self._document.options.ranks or (ranks_of(graph) if graph else 1))

    def _declare_replicated(self, row: QTreeWidgetItem) -> None:
        document = self._document
        id = row.data(_REPLICATED, Qt.ItemDataRole.UserRole)
        if document.loaded and id is not None:
            node = document.loaded[id]
            ticked = row.checkState(_REPLICATED) == Qt.CheckState.Checked
            others = document.options.replicated - {node.name, str(node.attrs["position"])}
            document.retrace(replicated=others | {node.name} if ticked else others)

    def _show_failure(self, message: str) -> None:
        """Such as a size that the graph cannot take. The fields go back to what is bound."""
        self._refresh()
        self.problem.setText(one_line(message, 600))
        self.problem.show()

    def _show_sizes(self, symbols: list[str]) -> None:
        self._sizes_part.setVisible(bool(symbols))
        if list(self.sizes) != symbols:
            self.sizes = {}
            while self._fields.rowCount():
                self._fields.removeRow(0)
            for symbol in symbols:
                self.sizes[symbol] = field = size_field("not bound")
                field.setMaximumWidth(130)
                field.editingFinished.connect(self._bind)
                self._fields.addRow(label(one_line(symbol, 48)), field)
        for symbol, field in self.sizes.items():
            if not field.isModified():
                field.setText(str(self._document.options.dims.get(symbol, "")))

    def _bind(self) -> None:
        others = {name: size for name, size in self._document.options.dims.items() if name not in self.sizes}
        dims = others | {symbol: int(field.text()) for symbol, field in self.sizes.items() if field.text()}
        for field in self.sizes.values():
            field.setModified(False)
        if dims != self._document.options.dims:
            self._document.bind(dims)
