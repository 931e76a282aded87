"""The panel's work in the background, and the line that shows how it goes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMessageLog,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsTask,
)
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QGridLayout, QLabel, QProgressBar, QPushButton, QWidget

from .process import Cancelled


def plain_label(text: str = "") -> QLabel:
    """Users' text is never read as markup."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setWordWrap(True)
    label.setMinimumWidth(1)  # or a long path would widen the panel
    return label


class _Feedback(QgsProcessingFeedback):
    stage = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__(False)
        self.errors: list[str] = []

    def setProgressText(self, text: str) -> None:
        self.stage.emit(text)

    def reportError(self, error: str, fatalError: bool = False) -> None:
        self.errors.append(error)

    def pushConsoleInfo(self, info: str) -> None:
        QgsMessageLog.logMessage(info, "Landcover", Qgis.MessageLevel.Info, False)

    pushInfo = pushWarning = pushConsoleInfo


class _Call(QgsTask):
    """Runs a function as QgsProcessingAlgRunnerTask runs an algorithm."""

    executed = pyqtSignal(bool, dict)

    def __init__(
        self, title: str, function: Callable[[Any], dict[str, Any] | None], feedback: _Feedback
    ) -> None:
        super().__init__(title)
        self._function, self._feedback = function, feedback
        self._results: dict[str, Any] = {}

    def run(self) -> bool:
        try:
            self._results = self._function(self._feedback) or {}
        except (QgsProcessingException, OSError, Cancelled) as error:
            self._feedback.reportError(str(error))
            return False
        return True

    def cancel(self) -> None:
        self._feedback.cancel()
        super().cancel()

    def finished(self, succeeded: bool) -> None:
        self.executed.emit(succeeded, self._results)


class Job(QWidget):
    """One task at a time, with its progress and a button to cancel it."""

    busy_changed = pyqtSignal()
    failed = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.stage, self.bar, self.cancel_button = (
            plain_label(),
            QProgressBar(),
            QPushButton("Cancel"),
        )
        self.bar.setTextVisible(False)
        self.cancel_button.clicked.connect(self.cancel)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(self.bar, 0, 0)
        grid.addWidget(self.cancel_button, 0, 1)
        grid.addWidget(self.stage, 1, 0, 1, 2)
        self._task: Any = None
        self.hide()

    @property
    def busy(self) -> bool:
        return self._task is not None

    def call(
        self, title: str, function: Callable[[Any], Any], done: Callable[[dict[str, Any]], None]
    ) -> None:
        self._feedback = _Feedback()
        self._start(_Call(title, function, self._feedback), title, done)

    def run(
        self, name: str, parameters: dict[str, Any], done: Callable[[dict[str, Any]], None]
    ) -> None:
        self._feedback, self._context = _Feedback(), QgsProcessingContext()
        self._context.setProject(QgsProject.instance())
        algorithm = QgsApplication.processingRegistry().algorithmById(f"landcover:{name}")
        task = QgsProcessingAlgRunnerTask(algorithm, parameters, self._context, self._feedback)
        if task.isCanceled():  # its parameters were refused
            self.failed.emit("\n".join(self._feedback.errors))
        else:
            self._start(task, "Starting", done)

    def cancel(self) -> None:
        if self.busy:
            self.stage.setText("Cancelling")
            self._task.cancel()

    def shut_down(self) -> None:
        """The task must end before what it uses is deleted."""
        if (task := self._task) is not None:
            task.executed.disconnect()
            self._task = None
            task.cancel()
            task.waitForFinished(10_000)

    def _start(self, task: Any, title: str, done: Callable[[dict[str, Any]], None]) -> None:
        def end(succeeded: bool, results: dict[str, Any]) -> None:
            self._task = None
            self.hide()
            self.busy_changed.emit()
            if self._feedback.isCanceled():
                self.failed.emit("Cancelled.")
            elif succeeded:
                done(results)
            else:
                self.failed.emit("\n".join(self._feedback.errors))

        self._task = task
        self._feedback.stage.connect(self._show_stage)
        self._feedback.progressChanged.connect(self._show_progress)
        task.executed.connect(end)
        self._show_stage(title)
        self.show()
        self.busy_changed.emit()
        QgsApplication.taskManager().addTask(task)

    def _show_stage(self, text: str) -> None:
        self.stage.setText(text)
        self.bar.setRange(0, 0)

    def _show_progress(self, percent: float) -> None:
        self.bar.setRange(0, 100 if percent else 0)
        self.bar.setValue(int(percent))
