"""Cloud-free composites of a series, for the whole period or for each of its seasons.

`Compositor` (compositor.py) makes one block at a time, in these steps:

1. Every date is read, and each view is graded: clear, on a cloud's edge, or unseen.
2. The stripes of Landsat 7 are filled in each date, from similar pixels beside them.
3. Views that look like unmasked cloud or shadow lose their grade.
4. Each band takes the weighted median of a pixel's best views.
5. That is scaled for the dates which the pixel lacks (levels.py), so that no seam shows.

stored_blocks.py keeps the blocks, so that a scene can be read many times and is composited once.
"""
