"""Giving a scene the spectra of another date, from pixels that both show.

This is relative radiometric normalisation. The modules, in the order of the work:

- `shared_pixels` reads the same pixels in two scenes.
- `unchanged` finds those whose cover is the same on both dates.
- `spectral_match` fits a match to them.
- `pairs` runs those two steps, and refuses a match that could hide real change.
- `scene_match` reads a scene through its match.

For many scenes, `region` runs these in turn:

- `footprints` finds the scenes that touch.
- `contacts` chooses and reads the pixels where they do.
- `images` finds the scenes that are tiles of one image.
- `overlaps` solves the matches of all the images together.
"""
