"""Fill in the class of points on Raleigh: `python sample_scenes/answer_points.py POINTS.gpkg`.

This stands in for the person who labels them in the tutorial. The answers come from the
land-class map of 1996. A point that lies off that map stays empty.
"""

import sys
from pathlib import Path

import geopandas
import rasterio

RALEIGH = Path(__file__).parent / "raleigh"

path = sys.argv[1]
layer = geopandas.list_layers(path)["name"][0]
points = geopandas.read_file(path, layer=layer)
known = geopandas.read_file(RALEIGH / "polygons.gpkg")
names = dict(zip(known["id"], known["label"], strict=True))
with rasterio.open(RALEIGH / "reference.tif") as reference:
    positions = points.to_crs(reference.crs).get_coordinates().to_numpy()
    codes = [values[0] for values in reference.sample(positions)]

# Suggested points take the class field of the labels, and a validation sample has `class`.
field = "label" if "label" in points else "class"
points[field] = [names.get(code) for code in codes]
points.to_file(path, layer=layer)
print(f"Answered {points[field].count()} of the {len(points)} points in {path}.")
