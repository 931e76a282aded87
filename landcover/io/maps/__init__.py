"""Class maps, confidence rasters and files of objects."""
