"""Choosing the provider, the threads and the level with which the onnxruntime device runs."""

from contextlib import suppress

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QFormLayout, QPushButton, QSpinBox, QWidget

from gkviewer.backends.onnxruntime.settings import CPU, LEVELS, MOST_THREADS, NAME, Settings
from gkviewer.gui.model.runs import RunModel
from gkviewer.gui.widgets.basic import ACROSS, label, stack
from gkviewer.support.errors import GkError

_USUAL_PROVIDERS = (CPU, "CUDA", "Tensorrt", "Dml", "CoreML", "OpenVINO")
_ABOUT_LEVELS = "With its optimiser off, a step runs as it is drawn. Choose all to time it as it would be deployed."


class OnnxRuntimeDialog(QDialog):
    """Makes onnxruntime, with these settings, the device of the next run."""

    def __init__(self, runs: RunModel, parent: QWidget) -> None:
        super().__init__(parent)
        settings = Settings()
        with suppress(GkError):
            settings = settings.changed_by(runs.device.partition(":")[2])
        self.provider = QComboBox(editable=True)
        self.provider.addItems(_USUAL_PROVIDERS)
        self.provider.setCurrentText(settings.provider)
        self.threads = QSpinBox(minimum=0, maximum=MOST_THREADS)
        self.threads.setSpecialValueText("One for each core")
        self.threads.setValue(settings.threads or 0)
        self.level = QComboBox()
        self.level.addItems(list(LEVELS))
        self.level.setCurrentText(settings.level)
        self.use = QPushButton(f"Run in {NAME}", default=True)
        self._runs = runs
        self._arrange()
        self.use.clicked.connect(self._choose)

    def _arrange(self) -> None:
        self.setWindowTitle(f"The {NAME} device")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(380)
        form = QFormLayout(self)
        form.setContentsMargins(18, 16, 18, 16)
        form.setSpacing(9)
        for title, field in {"Provider": self.provider, "Threads": self.threads, "Its optimiser": self.level}.items():
            field.setAccessibleName(title)
            form.addRow(label(title, "muted"), field)
        cancel = QPushButton("Cancel", autoDefault=False)
        form.addRow(label(_ABOUT_LEVELS, "muted", wrap=True))
        form.addRow(stack(ACROSS, [None, cancel, self.use], spacing=8))
        cancel.clicked.connect(self.reject)

    def _choose(self) -> None:
        provider = self.provider.currentText().strip() or CPU
        self._runs.set_device(Settings(self.level.currentText(), provider, self.threads.value() or None).device_name)
        self.accept()
