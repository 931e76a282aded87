"""Several dates of one area, and the ways to combine them.

A `Series` (series.py) holds dated scenes on one grid. Each way to combine them into one `Scene` is
a method of `Series`, with a module of its own that does the work, as `stacked` has stacking.py.
"""
