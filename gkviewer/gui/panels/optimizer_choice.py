"""The choice, above the pass list, of whose passes are stepped through."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox

from gkviewer.gui.model.document import Document
from gkviewer.optimizers.registry import OPTIMIZERS, OUR_OWN

CHOICES = {
    "": f"{OUR_OWN}'s passes",
    **{f"onnxruntime:{level}": f"onnxruntime, level {level}" for level in ("basic", "extended", "all")},
    **{name: name for name in OPTIMIZERS if name != "onnxruntime"},
}
"""The titles, by what `--optimizer` takes."""


def choice_of(optimizer: str) -> str:
    """The key of CHOICES that means the same, if there is one."""
    return "onnxruntime:all" if optimizer == "onnxruntime" else optimizer


class OptimizerChoice(QComboBox):
    """Shows the optimiser that was asked for while it runs, and goes back to the open trace's if it fails."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.setAccessibleName("Optimiser")
        self.setToolTip("Whose passes to step through")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        for name, title in CHOICES.items():
            self.addItem(title, name)
        self.activated.connect(lambda: document.choose_optimizer(self.currentData()))
        for signal in (document.opened, *(runner.status_changed for runner in document.runners)):
            signal.connect(self._follow)
        self._follow()

    def _follow(self) -> None:
        name = choice_of(self._document.options.optimizer)
        if self.findData(name) < 0:  # one with settings, from the command line
            self.addItem(name, name)
        self.setCurrentIndex(self.findData(name))
        self.setEnabled(self._document.loaded is not None)
