"""Giving a scene the spectra of another date, from pixels that both show.

This is relative radiometric normalisation. The modules, in the order of the work:

- `shared_pixels` reads the same pixels in two scenes.
- `unchanged` finds those whose cover is the same on both dates.
- `spectral_match` fits a match to them.
- `pairs` runs those two steps, and refuses a match that could hide real change.
- `overlaps` solves the matches of many overlapping images together.
- `scene_match` reads a scene through its match.
"""
