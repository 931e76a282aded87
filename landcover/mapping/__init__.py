"""From a model to a map: tiles and halos, objects to classes, smoothing, gaps and the mosaic."""
