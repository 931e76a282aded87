"""Giving a scene the spectra of another date, from pixels that both show.

This is relative radiometric normalisation. `unchanged.py` finds the pixels whose cover is the same
on both dates, `spectral_match.py` fits a match to them, and `pairs.py` runs both and refuses a
match that could hide real change.
"""
