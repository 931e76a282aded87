"""Areas on the ground, estimates that add up, and bounds that hold."""

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from scipy import stats
from test_validation import HECTARES, NAMES, save, site, under, write_map  # noqa: F401

from landcover.assessment.estimates import StratifiedSample
from landcover.assessment.sample_size import SampleSize
from landcover.core.grid import Grid, Window
from landcover.io.vectors import read_vector
from landcover.mapping.mosaic import mosaic_grid
from landcover.workflows.assess import assess_map
from landcover.workflows.sample import sample_map

MERCATOR = Grid(200, 100, Affine(20_000, 0, 0, 0, -20_000, 9e6), CRS.from_epsg(3857))


def geodesic_hectares(grid):
    outline = shapely.box(0, 0, grid.width, grid.height).segmentize(0.5)
    to_degrees = pyproj.Transformer.from_crs(grid.crs, 4326, always_xy=True)
    lon, lat = to_degrees.transform(*(grid.transform * shapely.get_coordinates(outline).T))
    return abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(lon, lat)[0]) / 1e4


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:3857", Affine(35, 0, -8.77e6, 0, -35, 4.27e6)),
        ("EPSG:3857", Affine(20_000, 0, 1.9e7, 0, -20_000, 1.2e7)),  # past 180°
        ("EPSG:4326", Affine(0.01, 0, 10, 0, -0.01, 60) * Affine.rotation(40)),
        ("EPSG:4326", Affine(0.1, 0, 175, 0, -0.1, 90)),
        ("EPSG:3413", Affine(5000, 0, -3e5, 0, -5000, 4e5)),  # around the pole
        ("EPSG:32617", Affine(300, 0, 1.5e6, 0, -300, 4e6)),  # far outside its zone
        ("EPSG:32617", Affine(30, 0, 8.8e5, 0, -30, 1e5)),
        ("ESRI:54009", Affine(1000, 0, 5e6, 0, -1000, 4e6)),
    ],
)
def test_any_window_has_its_geodesic_area(crs, transform):
    grid = Grid(150, 120, transform, CRS.from_user_input(crs))
    for window in (grid.window, Window(100, 7, 140, 30)):
        hectares = np.broadcast_to(grid.pixel_hectares(window), window.shape).sum()
        assert hectares == pytest.approx(geodesic_hectares(grid[window]), rel=0.003)


def test_a_grid_that_reaches_off_the_globe():
    grid = Grid(
        140, 140, Affine(1e5, 0, -7e6, 0, -1e5, 7e6), CRS.from_string("+proj=ortho +ellps=WGS84")
    )
    assert np.isfinite(grid.pixel_hectares(grid.window)).all()
    window = Window(30, 60, 50, 80)
    assert grid.pixel_hectares(window).sum() == pytest.approx(
        geodesic_hectares(grid[window]), rel=0.003
    )


def test_pixel_size_is_on_the_ground():
    at_60_north = Grid(10, 10, Affine(60, 0, 0, 0, -60, 8_399_738), CRS.from_epsg(3857))
    assert at_60_north.pixel_metres == pytest.approx(30, rel=0.003)
    assert mosaic_grid([at_60_north], CRS.from_epsg(32631)).transform.a == pytest.approx(
        30, rel=0.003
    )


def test_estimates_for_a_district_are_its_mapped_areas_if_all_points_agree(site, tmp_path):  # noqa: F811
    points = site.points.assign(
        **{"class": np.take(NAMES, under(site.points, site.mapped, site.grid) - 1)}
    )
    for window in (Window(0, 0, 443, 163), Window(150, 200, 230, 260), Window(300, 300, 340, 340)):
        district = gpd.GeoDataFrame(
            geometry=[shapely.box(*site.grid[window].bounds)], crs=points.crs
        )
        area = save(district, tmp_path / f"{window.top}.gpkg")
        mapped = (
            np.bincount(site.mapped[window.within(site.grid.window)].ravel(), minlength=8)[1:]
            * HECTARES
        )
        agreed, real = (
            assess_map(site.map, given, area=area).weighted.areas for given in (points, site.points)
        )
        assert [area.value for area in agreed] == pytest.approx(mapped)
        assert all(area.high > area.low for area in agreed)
        assert sum(area.value for area in real) == pytest.approx(mapped.sum())


def test_a_sample_of_a_district_does_not_speak_for_the_whole_map(site, tmp_path):  # noqa: F811
    box = shapely.box(*site.grid[Window(0, 0, 443, 200)].bounds)
    area = save(gpd.GeoDataFrame(geometry=[box], crs=site.points.crs), tmp_path / "area.gpkg")
    sample_map(site.map, SampleSize(200), tmp_path / "points.gpkg", area=area)
    points = read_vector(tmp_path / "points.gpkg")
    result = assess_map(site.map, points.assign(**{"class": under(points, site.truth, site.grid)}))
    assert result.to_json()["area_weighted"]["hectares"] == pytest.approx(
        (site.mapped[:, :200] > 0).sum() * HECTARES
    )
    assert any("was not sampled" in warning for warning in result.warnings)


@pytest.mark.parametrize("width", [100, 50])
def test_a_sample_that_0_1_0_drew_on_web_mercator(tmp_path, width):
    """It drew every pixel with one chance, and recorded hectares on the plane.

    Here the north is truly class 2.
    """
    path = write_map(tmp_path / "map.tif", np.ones((200, 100)), MERCATOR, NAMES[:2])
    rows, cols = np.mgrid[2:200:5, 2:width:5].reshape(2, -1)
    fields = {
        "class": np.where(rows < 100, 2, 1),
        "design_stratum": 1,
        "design_hectares": 200 * width * 40_000.0,
    }
    xy = MERCATOR.transform * (cols + 0.5, rows + 0.5)
    areas = assess_map(
        path, gpd.GeoDataFrame(fields, geometry=gpd.points_from_xy(*xy), crs=3857)
    ).weighted.areas
    true = [geodesic_hectares(MERCATOR[Window(top, 0, top + 100, width)]) for top in (100, 0)]
    assert [area.value for area in areas] == pytest.approx(true, rel=0.001)


def test_a_new_sample_on_web_mercator(tmp_path):
    path = write_map(tmp_path / "map.tif", np.ones((200, 100)), MERCATOR, NAMES[:2])
    sample_map(path, SampleSize(2000), tmp_path / "points.gpkg")
    points = read_vector(tmp_path / "points.gpkg")
    north = assess_map(
        path, points.assign(**{"class": np.where(points.geometry.y > 7e6, 2, 1)})
    ).weighted.areas[1]
    assert north.low < geodesic_hectares(MERCATOR[Window(0, 0, 100, 100)]) < north.high


def test_the_bounds_of_one_stratum_are_clopper_and_pearsons():
    sample = StratifiedSample.from_counts(
        np.array([[[47, 3, 0], [0, 0, 0], [0, 0, 0]]]), np.array([1000.0])
    )
    for area, hits in zip(sample.areas, (47, 3, 0), strict=True):
        assert (area.low / 1000, area.high / 1000) == pytest.approx(
            stats.binomtest(hits, 50).proportion_ci()
        )
    assert sample.users[0][2:] == pytest.approx(stats.binomtest(47, 50).proportion_ci())


def test_bounds_hold_for_a_rare_class_that_hides_in_large_ones():
    hectares, sizes = np.array([6000.0, 3900, 100]), [250, 200, 50]
    shares = np.array([[0.85, 0.147, 0.003], [0.1, 0.899, 0.001], [0.3, 0.1, 0.6]])
    ground, random, held = hectares[:, None] * shares, np.random.default_rng(0), []
    true = [*ground.sum(0), *shares.diagonal(), *ground.diagonal() / ground.sum(0)]
    for _ in range(200):
        sample = StratifiedSample.from_counts(
            np.eye(3, dtype=int)[:, :, None] * random.multinomial(sizes, shares), hectares
        )
        estimates = [*sample.areas, *sample.users, *sample.producers]
        held.append(
            [one.low <= value <= one.high for one, value in zip(estimates, true, strict=True)]
        )
    assert np.mean(held, axis=0).min() >= 0.9


def test_bounds_hold_for_a_rare_class_when_the_strata_are_not_the_classes():
    """Twelve strata of very unequal weight, each with land of every map class."""
    random = np.random.default_rng(0)
    hectares = np.geomspace(20, 5000, 12)
    map_shares = random.dirichlet([2, 2, 0.3], 12)
    true_shares = np.array([[0.85, 0.147, 0.003], [0.1, 0.899, 0.001], [0.3, 0.1, 0.6]])
    shares = map_shares[:, :, None] * true_shares
    land = np.tensordot(hectares, shares, 1)
    true = [*land.sum(axis=0), land.trace() / land.sum()]
    held = []
    for _ in range(200):
        counts = random.multinomial(40, shares.reshape(12, 9)).reshape(12, 3, 3)
        sample = StratifiedSample.from_counts(counts, hectares).fitted_to(land.sum(axis=1))
        _, _, low, high = np.transpose([*sample.areas, sample.overall_accuracy])
        held.append((low <= true) & (true <= high))
    assert np.mean(held, axis=0).min() >= 0.93


@given(st.integers(0, 2**32 - 1))
def test_any_fitted_sample_adds_up_and_lies_within_its_bounds(seed):
    random = np.random.default_rng(seed)
    counts, mapped = random.poisson(random.random() * 2, (3, 4, 4)), random.uniform(1, 100, 4)
    counts[:, 0, 0] += 1
    whole = StratifiedSample.from_counts(counts, random.uniform(1, 100, 3))
    inside = np.flatnonzero(random.random(counts.sum()) < 0.7)
    sample = whole.part(np.union1d(inside, [0])).fitted_to(mapped)
    assert sum(area.value for area in sample.areas) == pytest.approx(mapped.sum())
    for one in (*sample.areas, *sample.users, *sample.producers, sample.overall_accuracy):
        assert np.isnan(one.value) or (
            one.low - 1e-9 <= one.value <= one.high + 1e-9 and one.low < one.high
        )


@pytest.mark.parametrize("name", [None, "Unclassified"])
def test_an_untagged_zero_is_no_class(cli, raleigh, site, tmp_path, name):  # noqa: F811
    path = tmp_path / "map.tif"
    with rasterio.open(path, "w", count=1, dtype="uint8", **site.grid.profile) as file:
        file.write(site.truth, 1)
    if name:
        names = "".join(f"<Category>{text}</Category>" for text in (name, *NAMES))
        band = f'<PAMRasterBand band="1"><CategoryNames>{names}</CategoryNames></PAMRasterBand>'
        (tmp_path / "map.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    result = cli.json("assess", path, "--reference", raleigh / "points.gpkg")
    assert (result["samples"], round(result["overall_accuracy"], 3)) == (562, 0.913)
    cli.json("sample", path, "-n", 100, "-o", tmp_path / "points.gpkg")
    assert under(read_vector(tmp_path / "points.gpkg"), site.truth, site.grid).all()


def test_zero_is_a_class_where_the_reference_has_it(site, tmp_path):  # noqa: F811
    with rasterio.open(
        tmp_path / "forest.tif", "w", count=1, dtype="uint8", **site.grid.profile
    ) as file:
        file.write((site.truth == 5).astype("uint8"), 1)
    points = site.points[["geometry"]].assign(code=(site.points["class"] == "forest").astype(int))
    confusion = assess_map(tmp_path / "forest.tif", points).confusion
    assert (confusion.total, confusion.overall_accuracy) == (600, 1)


def test_codes_that_mean_other_classes_are_refused(cli, site, tmp_path):  # noqa: F811
    translated = [f"clase {letter}" for letter in "abcdefg"]
    same = write_map(tmp_path / "same.tif", site.truth, site.grid, translated)
    other = write_map(
        tmp_path / "other.tif", np.where(site.truth, 8 - site.truth, 0), site.grid, translated
    )
    assert cli.json("assess", site.map, "--reference", same)["overall_accuracy"] > 0.7
    assert "codes seem to mean other classes" in cli.error("assess", site.map, "--reference", other)


def test_an_untagged_zero_in_the_reference_is_no_class(cli, site, tmp_path):  # noqa: F811
    partial = np.where(np.arange(site.grid.width) < 200, site.mapped, 0)
    with rasterio.open(
        tmp_path / "part.tif", "w", count=1, dtype="uint8", **site.grid.profile
    ) as file:
        file.write(partial, 1)
    result = cli.json("assess", site.map, "--reference", tmp_path / "part.tif")
    assert (result["samples"], result["overall_accuracy"]) == (np.count_nonzero(partial), 1)
