"""The panel's work in the background, and the line that shows how it goes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMessageLog,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProject,
    QgsTask,
)
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QGridLayout, QProgressBar, QWidget

from ..command import ResultFeedback
from ..process import Cancelled
from . import advice
from .widgets import PlainLabel, button

Results = dict[str, Any]


class Outcome(NamedTuple):
    """The result of a command, with its messages in the words of the panel."""

    figures: dict[str, Any]  # its JSON
    warnings: list[str]
    notes: list[str]  # what was assumed or left out
    sentences: list[str]  # the rest of its summary
    tables: list[list[list[str]]]  # those of its summary, each with its header first


class _Feedback(ResultFeedback):
    """Passes on the stage of the work, keeps its errors and its outcome, and logs all else."""

    stage = pyqtSignal(str)

    def __init__(self, command_name: str = "") -> None:
        super().__init__(False)
        self._command_name = command_name
        self.errors: list[str] = []
        self.outcome = Outcome({}, [], [], [], [])

    def spell(self, flag: str, value: str | None = None) -> str:
        return advice.spell(self._command_name, flag, value)

    def take_result(self, result: dict[str, Any], name_layers: Callable[[str], str]) -> None:
        def reworded(texts: list[str]) -> list[str]:
            return [advice.reword(name_layers(text)) for text in texts]

        figures = result["json"]
        texts = [part for part in result["summary"] if isinstance(part, str)]
        self.outcome = Outcome(
            figures=figures,
            warnings=reworded(figures["warnings"]),
            notes=reworded([text for text in texts if text in figures["notes"]]),
            sentences=reworded([text for text in texts if text not in figures["notes"]]),
            tables=[part for part in result["summary"] if not isinstance(part, str)],
        )

    def setProgressText(self, text: str) -> None:
        self.stage.emit(text)

    def reportError(self, error: str, fatalError: bool = False) -> None:
        self.errors.append(advice.reword(error))

    def pushConsoleInfo(self, info: str) -> None:
        QgsMessageLog.logMessage(info, "Landcover", Qgis.MessageLevel.Info, False)

    pushInfo = pushWarning = pushConsoleInfo


class _Call(QgsTask):
    """Runs a function as QgsProcessingAlgRunnerTask runs an algorithm."""

    executed = pyqtSignal(bool, dict)

    def __init__(
        self, title: str, function: Callable[[Any], Results | None], feedback: _Feedback
    ) -> None:
        super().__init__(title)
        self._function = function
        self._feedback = feedback
        self._results: Results = {}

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

    started = pyqtSignal()
    busy_changed = pyqtSignal()
    failed = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.stage = PlainLabel()
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.cancel_button = button("Cancel", self.cancel)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(self.bar, 0, 0)
        grid.addWidget(self.cancel_button, 0, 1)
        grid.addWidget(self.stage, 1, 0, 1, 2)
        self._task: Any = None
        self._uses_project = False
        self.hide()

    @property
    def busy(self) -> bool:
        """Whether a task is running."""
        return self._task is not None

    def call(
        self, title: str, function: Callable[[Any], Any], done: Callable[[Results], None]
    ) -> None:
        """Call `function` with a feedback object. If it succeeds, `done` gets its result."""
        self._feedback = _Feedback()
        self._uses_project = False
        self._start(_Call(title, function, self._feedback), title, done)

    def run(self, name: str, parameters: dict[str, Any], done: Callable[[Outcome], None]) -> None:
        """Run one of the plugin's algorithms. If it succeeds, `done` gets its outcome."""
        self._feedback = _Feedback(name)
        self._parameters = parameters  # It may hold the only reference to a layer.
        self._uses_project = True
        self._context = QgsProcessingContext()
        self._context.setProject(QgsProject.instance())
        algorithm = QgsApplication.processingRegistry().algorithmById(f"landcover:{name}")
        task = QgsProcessingAlgRunnerTask(algorithm, parameters, self._context, self._feedback)
        if task.isCanceled():  # Its parameters were refused.
            self.failed.emit("\n".join(self._feedback.errors))
        else:
            self._start(task, "Starting", lambda _: done(self._feedback.outcome))

    def cancel(self) -> None:
        """Ask the task to stop. The signal `failed` follows when it has."""
        if self.busy:
            self.stage.setText("Cancelling")
            self._task.cancel()

    def leave_project(self) -> None:
        """Cancel an algorithm, whose results would otherwise appear in the next project."""
        if self._uses_project:
            self.cancel()

    def shut_down(self) -> None:
        """End the task and wait for it, before what it uses is deleted."""
        task = self._task
        if task is not None:
            task.executed.disconnect()
            self._task = None
            task.cancel()
            task.waitForFinished(10_000)

    def _start(self, task: Any, title: str, done: Callable[[Results], None]) -> None:
        def end(succeeded: bool, results: Results) -> None:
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
        self.started.emit()
        self.busy_changed.emit()
        QgsApplication.taskManager().addTask(task)

    def _show_stage(self, text: str) -> None:
        self.stage.setText(text)
        self.bar.setRange(0, 0)

    def _show_progress(self, percent: float) -> None:
        self.bar.setRange(0, 100 if percent else 0)
        self.bar.setValue(int(percent))
