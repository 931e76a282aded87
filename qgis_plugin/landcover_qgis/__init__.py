"""The QGIS plugin. It runs on QGIS's Python, from 3.9, and reaches `landcover` only as a process."""

from typing import Any


def classFactory(iface: Any) -> Any:
    from .plugin import Plugin

    return Plugin(iface)
