"""The QGIS plugin. It runs on QGIS's Python, from 3.9, and starts `landcover` as a process."""

from typing import Any


def classFactory(iface: Any) -> Any:
    """Return the plugin. QGIS calls this when it loads the package."""
    from .plugin import Plugin

    return Plugin(iface)
