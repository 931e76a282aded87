"""The box More options: the folder for maps, and the other options of `classify`."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
)
from qgis.gui import (
    QgsCollapsibleGroupBoxBasic,
    QgsFileWidget,
    QgsGui,
    QgsProcessingGui,
    QgsProcessingParameterWidgetContext,
)
from qgis.PyQt.QtCore import QVariant, pyqtSignal
from qgis.PyQt.QtWidgets import QFormLayout

from ..parameters import Command, Option
from .state import ProjectState, is_set

_TITLE = "More options"
_SET_BY_THE_PANEL = {"SCENE", "LABELS", "FIELD", "LAYER", "MODEL", "LIKE", "OVERWRITE", "QGIS"}
# Other dates and extra layers are added when the scene is mapped, and must not be added twice.
_OPTIONS_OF_PREPARE = {"BANDS", "AREA"}


class OptionsBox(QgsCollapsibleGroupBoxBasic):
    """Its `wrappers` are the widgets of Processing's dialog, by the name of their parameter."""

    changed = pyqtSignal()

    def __init__(self, state: ProjectState) -> None:
        super().__init__(_TITLE)
        self._state = state
        self._is_restoring = False
        # This is connected before the lists of layers exist, so that it is called before them.
        QgsProject.instance().layersWillBeRemoved.connect(self._forget_layers)

        form = QFormLayout(self)
        form.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapAllRows)

        self.folder = QgsFileWidget()
        self.folder.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        self.folder.lineEdit().setPlaceholderText("beside the labels")
        self.folder.fileChanged.connect(self._folder_changed)
        form.addRow("Folder for maps", self.folder)

        classify = Command("classify")
        # The widgets use the parameters and the context, but do not keep them alive.
        self._parameters = [classify.parameter(option) for option in offered_for("classify")]
        self.context = QgsProcessingContext()
        self.context.setProject(QgsProject.instance())
        widget_context = QgsProcessingParameterWidgetContext()
        widget_context.setProject(QgsProject.instance())
        self.wrappers: dict[str, Any] = {}
        for parameter in self._parameters:
            wrapper = QgsGui.processingGuiRegistry().createParameterWidgetWrapper(
                parameter, QgsProcessingGui.WidgetType.Standard
            )
            wrapper.setWidgetContext(widget_context)
            form.addRow(wrapper.createWrappedLabel(), wrapper.createWrappedWidget(self.context))
            wrapper.widgetValueHasChanged.connect(self.remember)
            self.wrappers[parameter.name()] = wrapper
        self.setCollapsed(True)

    def shut_down(self) -> None:
        """Stop following the project."""
        QgsProject.instance().layersWillBeRemoved.disconnect(self._forget_layers)

    def restore(self) -> None:
        """Show the options of a project that has just been opened."""
        self._is_restoring = True
        self.folder.setFilePath(self._state.choices.folder)
        values = as_parameters(self._state.choices.options)
        for name, wrapper in self.wrappers.items():
            wrapper.setParameterValue(values.get(name), self.context)
        self._is_restoring = False
        self._show_count()

    def remember(self, *_: object) -> None:
        """Copy the options from the widgets to the state."""
        if self._is_restoring:
            return
        options = {}
        for name, wrapper in self.wrappers.items():
            value = _as_json(wrapper.parameterValue())
            if is_set(value):
                options[name] = value
        if options != self._state.choices.options:
            self._state.choose(options=options)
            self._show_count()
            self.changed.emit()

    def _folder_changed(self, folder: str) -> None:
        if not self._is_restoring:
            self._state.choose(folder=folder)

    def _show_count(self) -> None:
        """The box is mostly folded, so its title tells that options are in force."""
        count = len(self._state.choices.options)
        self.setTitle(f"{_TITLE} ({count} set)" if count else _TITLE)

    def _forget_layers(self, layer_ids: list[str]) -> None:
        """Empty an option whose layer goes. Its list would otherwise move on to another layer."""
        for wrapper in self.wrappers.values():
            value = _as_json(wrapper.parameterValue())
            if isinstance(value, dict):
                value = value["source"]
            if isinstance(value, list):
                kept = [item for item in value if item not in layer_ids]
                wrapper.setParameterValue(kept, self.context)
            elif value in layer_ids:
                wrapper.setParameterValue(None, self.context)
        self.remember()


def offered_for(command_name: str) -> list[Option]:
    """Return the options of a command that it takes from this box."""
    options = Command(command_name).options
    if command_name == "classify":
        inputs = [option for option in options if option.kind != "output"]
        return [option for option in inputs if option.name not in _SET_BY_THE_PANEL]
    if command_name == "prepare":
        return [option for option in options if option.name in _OPTIONS_OF_PREPARE]
    return []


def as_parameters(options: dict[str, Any]) -> dict[str, Any]:
    """Turn the options of the state into values for Processing."""
    parameters = dict(options)
    for name, value in options.items():
        if isinstance(value, dict):
            parameters[name] = QgsProcessingFeatureSourceDefinition(
                value["source"], selectedFeaturesOnly=value["selected"], featureLimit=value["limit"]
            )
    return parameters


def _as_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, QgsMapLayer):
        return value.id()
    if isinstance(value, QgsProcessingFeatureSourceDefinition):
        return {
            "source": value.source.staticValue(),
            "selected": value.selectedFeaturesOnly,
            "limit": value.featureLimit,
        }
    if isinstance(value, QVariant):  # PyQt leaves a QVariant unconverted only if it is null.
        return None
    return value
