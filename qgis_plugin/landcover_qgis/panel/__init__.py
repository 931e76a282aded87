"""The panel, which leads from a scene to a validated map in six steps.

`dock` puts the steps together, and each `*_step` module is one of them. They share a
`step.Workspace`: the `state` that the project saves, the `job` that runs commands in the
background, the `assistant` that answers quick questions, the `classes`, and the `stepper` that
walks through points. `map_run` says what one press of Map runs, and `map_layer` shows its map.

QGIS deletes layers at any time, so nothing here keeps a layer: it keeps the layer's id.
"""
