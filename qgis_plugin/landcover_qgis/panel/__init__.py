"""The panel: label, map, look, fix, and map again.

`dock` puts the boxes together, and each `*_box` module is one of them. The boxes share a
`state.ProjectState`, which is saved in the project. `job` runs work in the background, `map_run`
says what one press of Map runs, and `map_layer` shows its map.

QGIS deletes layers at any time, so nothing here keeps a layer: it keeps the layer's id.
"""
