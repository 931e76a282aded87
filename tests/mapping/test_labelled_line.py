import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely
from scipy.ndimage import distance_transform_edt
from skimage.graph import route_through_array

import landcover as lc


def test_a_line_brings_a_river_back_and_makes_no_lake(data):
    site = data / "sites" / "chiapas"
    scene, polygons = (
        site / "1999-11-18.tif",
        geopandas.read_file(site / "polygons.gpkg")[["id", "geometry"]],
    )
    with rasterio.open(scene) as source:
        # The darkest way in the infrared, down the narrow reach, which is one or two pixels wide.
        river = np.array(
            route_through_array(np.exp(source.read((4, 5)).sum(0) / 600), (209, 1), (150, 72))[0]
        )
        line = geopandas.GeoSeries(
            [shapely.LineString(np.transpose(source.xy(*river.T)))], crs=source.crs
        )
    labels = pd.concat(
        [polygons, geopandas.GeoDataFrame({"id": [2]}, geometry=line.to_crs(polygons.crs))]
    )
    training = lc.train(scene, labels, config={"search.iterations": 2, "score.enabled": False})
    water = lc.classify(scene, training).to_numpy() == 2
    land = np.ones(water.shape, bool)
    land[*river.T] = False
    away = distance_transform_edt(land)
    assert water[away == 0].mean() > 0.9
    assert water[(away >= 3) & (away <= 5)].mean() < 0.05
