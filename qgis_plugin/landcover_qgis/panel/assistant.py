"""Asking `landcover assist`, which stays running so that its answers come at once."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from qgis.PyQt.QtCore import QObject, QProcess, QProcessEnvironment

from .. import command, process
from . import advice
from .state import ProjectState

Answer = dict[str, Any]


class Assistant(QObject):
    """The program starts with the first question. Answers arrive in order, on the main thread.

    Every question gets an answer. That of a question which failed has a text under "error".
    """

    def __init__(self, state: ProjectState) -> None:
        super().__init__()
        self._state = state
        self._program: list[str] = []
        self._process: QProcess | None = None
        self._waiting: deque[Callable[[Answer], None]] = deque()
        self._open_scene: dict[str, Any] = {}

    @property
    def is_available(self) -> bool:
        """Whether the program has been found."""
        return bool(self._program)

    def use_program(self, words: list[str]) -> None:
        """Name the words that start `landcover`. There are none if it is not installed."""
        if words != self._program:
            self.stop()
            self._program = words

    def stop(self) -> None:
        """End the program, which frees its memory and the scene's file."""
        if self._process is not None:
            self._process.kill()
            self._process.waitForFinished(3000)

    def ask_about_scene(self, done: Callable[[Answer], None]) -> None:
        """Ask for the notes of the chosen scene, and its bands for `natural` and `false` colour."""
        self._open_scene = self._scene_question()
        self._ask("scene", done, **self._open_scene)

    def ask_for_patch(self, x: float, y: float, done: Callable[[Answer], None]) -> None:
        """Ask for the `rings` of the patch at a point of the chosen scene, in its CRS."""
        if self._open_scene != self._scene_question():
            self.ask_about_scene(lambda answer: None)
        self._ask("patch", done, x=x, y=y)

    def ask_for_colours(
        self, names: list[str], taken: list[str], done: Callable[[Answer], None]
    ) -> None:
        """Ask for the `colours` of new classes."""
        self._ask("colours", done, names=names, taken=taken)

    def _scene_question(self) -> dict[str, Any]:
        scene = self._state.scene()
        options = self._state.choices.options
        return {
            "path": "" if scene is None else scene.source(),
            "bands": options.get("BANDS", ""),
            "config": options.get("CONFIG", ""),
            "settings": [line for line in options.get("SET", "").splitlines() if line.strip()],
        }

    def _ask(self, kind: str, done: Callable[[Answer], None], **question: Any) -> None:
        running = self._process or self._start()
        if running is None:
            done({"error": f"The landcover program does not start. {command.SET_IT_UP}"})
            return
        self._waiting.append(done)
        running.write(json.dumps({"ask": kind, **question}).encode() + b"\n")

    def _start(self) -> QProcess | None:
        if not self._program:
            return None
        environment = QProcessEnvironment()
        for name, value in process.clean_environment().items():
            environment.insert(name, value)
        child = QProcess(self)
        child.setProcessEnvironment(environment)
        child.setStandardErrorFile(QProcess.nullDevice())
        child.readyReadStandardOutput.connect(self._read)
        child.finished.connect(self._ended)
        child.start(self._program[0], [*self._program[1:], "assist"])
        if child.waitForStarted():
            self._process = child
        return self._process

    def _read(self) -> None:
        while self._process is not None and self._process.canReadLine():
            answer = command.read_event(
                bytes(self._process.readLine()).decode(), partial(advice.spell, "classify")
            )
            if answer is None:
                continue
            if answer["event"] == "error":
                answer = {"error": advice.reword(answer["text"])}
            self._waiting.popleft()(answer)

    def _ended(self, *_: object) -> None:
        if self._process is not None:
            self._process.deleteLater()
        self._process = None
        self._open_scene = {}
        unanswered = self._waiting
        self._waiting = deque()
        for done in unanswered:
            done({"error": "The landcover program stopped before it answered."})
