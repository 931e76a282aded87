import csv
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from browser import open_page
from rasterio.crs import CRS
from scipy import ndimage

from landcover.assessment.sample_size import SampleSize
from landcover.config import Config
from landcover.core.grid import Grid
from landcover.core.legend import LandClass, Legend
from landcover.core.places import TrainedPlaces
from landcover.io.maps.class_map import MapInfo
from landcover.io.maps.writing import writing_map
from landcover.io.vectors import read_vector
from landcover.workflows.assess import assess_map
from landcover.workflows.sample import sample_map

NAMES = ["developed", "agriculture", "herbaceous", "shrubland", "forest", "water", "sediment"]
HECTARES = 28.5**2 / 1e4


def write_map(path, codes, grid, names=NAMES, trained=None):
    legend = Legend(tuple(LandClass(code, name, "#408040") for code, name in enumerate(names, 1)))
    places = () if trained is None else (TrainedPlaces.of(grid, *np.nonzero(trained)),)
    with writing_map(path, MapInfo(grid, legend, places)) as write:
        write(grid.window, codes.astype(np.uint8))
    return path


def under(points, codes, grid):
    return codes[
        *np.array(
            rasterio.transform.rowcol(grid.transform, points.geometry.x, points.geometry.y), int
        )
    ]


def save(features, path):
    features.to_file(path)
    return path


@pytest.fixture(scope="module")
def site(raleigh, tmp_path_factory):
    """Raleigh's land classes as the truth, a map of them that lies two pixels off, and a labelled
    sample of it.
    """
    folder = tmp_path_factory.mktemp("site")
    with rasterio.open(raleigh / "reference.tif") as dataset:
        truth, grid = dataset.read(1, masked=True).filled(0), Grid.of(dataset)
    shifted = np.roll(truth, 2, axis=1)
    mapped = np.where((truth > 0) & (shifted > 0), shifted, truth)
    path = write_map(folder / "map.tif", mapped, grid)
    sample_map(path, SampleSize(600), folder / "points.gpkg")
    points = read_vector(folder / "points.gpkg")
    points["class"] = np.take(NAMES, under(points, truth, grid) - 1)
    labelled = save(points, folder / "labelled.gpkg")
    return SimpleNamespace(
        truth=truth, mapped=mapped, grid=grid, map=path, points=points, labelled=labelled
    )


def test_a_class_that_the_map_lacks_keeps_its_row(cli, raleigh, site, tmp_path):
    with rasterio.open(
        tmp_path / "recoded.tif", "w", count=1, dtype="uint8", nodata=0, **site.grid.profile
    ) as file:
        file.write(np.where(site.truth == 7, 5, site.truth), 1)
    command = "assess", tmp_path / "recoded.tif", "--reference", raleigh / "reference.tif"
    result = cli.json(*command)
    assert (result["samples"], result["overall_accuracy"]) == (135_092, 134_898 / 135_092)
    last = result["classes"][-1]
    assert (last["name"], last["producers_accuracy"], last["users_accuracy"]) == ("7", 0, None)
    assert "undefined" in cli.run(*command).stdout


def test_points_with_no_design_are_only_counted(cli, raleigh):
    command = "assess", raleigh / "reference.tif", "--reference", raleigh / "points.gpkg"
    result = cli.json(*command)
    assert (result["samples"], result["left_out"]["off_grid"], result["left_out"]["no_data"]) == (
        562,
        115,
        323,
    )
    assert result["overall_accuracy"] == np.trace(result["confusion_matrix"]["counts"]) / 562
    assert result["area_weighted"] is None
    assert "rows are the map, columns the reference" in cli.run(*command).stdout
    declared = cli.json(*command, "--design", "random")
    assert declared["overall_accuracy"] == result["overall_accuracy"]
    # No point falls on mapped agriculture, so the map is one stratum, and weighting changes
    # nothing.
    assert declared["area_weighted"]["overall_accuracy"] == pytest.approx(
        result["overall_accuracy"]
    )


def test_a_declared_design_gives_the_olofsson_example(cli, tmp_path):
    """Their map at a hundredth of the pixels, each a hundred times as large."""
    grid = Grid(100, 1000, Affine(300, 0, 400_000, 0, -300, 4_000_000), CRS.from_epsg(32617))
    codes = np.repeat([1, 2, 3, 4], [2000, 1500, 32_000, 64_500]).reshape(100, 1000)
    table = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    cells = np.concatenate(
        [np.flatnonzero(codes == code)[: row.sum()] for code, row in enumerate(table, 1)]
    )
    xy = grid.transform * (cells % 1000 + 0.5, cells // 1000 + 0.5)
    classes = np.repeat(np.tile([1, 2, 3, 4], 4), table.ravel())
    points = gpd.GeoDataFrame({"code": classes}, geometry=gpd.points_from_xy(*xy), crs=grid.crs)
    path = write_map(tmp_path / "map.tif", codes, grid, NAMES[:4])
    result = cli.json(
        "assess", path, "--reference", save(points, tmp_path / "p.gpkg"), "--design", "stratified"
    )
    weighted, first = result["area_weighted"], result["area_weighted"]["classes"][0]
    figures = (
        result["overall_accuracy"],
        weighted["overall_accuracy"],
        weighted["overall_accuracy_margin_95"],
    )
    assert figures == pytest.approx((0.917188, 0.946512, 0.018484), abs=1e-6)
    assert (first["hectares"], first["hectares_margin_95"]) == pytest.approx(
        (21_157.76, 6_157.63), abs=0.01
    )


def test_intervals_cover_the_truth_for_the_sampled_map_and_a_retrained_one(site, tmp_path):
    smoothed = ndimage.median_filter(site.truth, 5)
    retrained = np.where((smoothed > 0) & (site.truth > 0), smoothed, site.truth)
    retrained[:, :150] = 0
    maps = {
        site.map: site.mapped,
        write_map(tmp_path / "retrained.tif", retrained, site.grid): retrained,
    }
    covered = {path: [] for path in maps}
    for seed in range(100):
        drawn = sample_map(site.map, SampleSize(500), config=Config(seed=seed))
        design = {
            "design_stratum": drawn.design.strata,
            "design_hectares": drawn.design.hectares[drawn.design.strata],
        }
        points = gpd.GeoDataFrame(design, geometry=shapely.points(drawn.xy), crs=site.points.crs)
        points["class"] = under(points, site.truth, site.grid)
        for path, codes in maps.items():
            weighted, truth = assess_map(path, points).weighted, site.truth[codes > 0]
            true = [
                *np.bincount(truth, minlength=8)[1:] * HECTARES,
                (truth == codes[codes > 0]).mean(),
            ]
            estimates = [*weighted.areas, weighted.overall_accuracy]
            covered[path].append(
                [one.low <= value <= one.high for one, value in zip(estimates, true, strict=True)]
            )
    coverage = np.mean(list(covered.values()), axis=1)
    assert (coverage >= 0.9).all(), coverage


@pytest.mark.lowest
def test_a_sample_is_blind_shuffled_and_records_its_design(cli, site, tmp_path):
    result = cli.json(
        "sample", site.map, "-n", 500, "--floor", 30, "-o", tmp_path / "2024 points.gpkg"
    )
    points = read_vector(tmp_path / "2024 points.gpkg")
    mapped = under(points, site.mapped, site.grid)
    assert list(points.columns) == [
        "point",
        "class",
        "design_stratum",
        "design_hectares",
        "geometry",
    ]
    assert points["class"].isna().all()
    assert points.geometry.nunique() == 500
    assert np.bincount(mapped)[1:].tolist() == [stratum["points"] for stratum in result["strata"]]
    assert np.bincount(mapped)[1:].min() == 30
    assert points["design_hectares"].to_numpy() == pytest.approx(
        np.bincount(site.mapped.ravel())[mapped] * HECTARES
    )
    assert (points["design_stratum"] != mapped).any()
    assert (np.diff(mapped) != 0).mean() > 0.6
    assert "is empty" in cli.error("assess", site.map, "--reference", tmp_path / "2024 points.gpkg")


def test_a_standard_error_sets_the_size(site):
    drawn = sample_map(site.map, SampleSize(standard_error=0.01, floor=2, expected_accuracy=0.8))
    assert len(drawn.xy) == 1600  # 0.8 × 0.2 / 0.01²


def test_the_seed_alone_decides_the_points(site, tmp_path):
    grid = Grid(site.grid.height * 3, site.grid.width * 3, site.grid.transform, site.grid.crs)
    path = write_map(tmp_path / "four_tiles.tif", np.tile(site.mapped, (3, 3)), grid)
    one, three, other = (
        sample_map(path, SampleSize(2000), config=Config(seed=seed, workers=workers)).xy
        for seed, workers in ((0, 1), (0, 3), (1, 1))
    )
    assert (one == three).all()
    assert (one != other).any()
    cols, _ = ~grid.transform * one.T
    assert np.histogram(cols, 3, (0, grid.width))[0] == pytest.approx(2000 / 3, rel=0.12)


def test_trained_places_are_never_drawn_or_scored(cli, raleigh, site, tmp_path):
    trained = np.zeros(site.truth.shape, bool)
    trained[100:250] = True
    path = write_map(tmp_path / "map.tif", site.mapped, site.grid, trained=trained)
    cli.json("sample", path, "-n", 2000, "-o", tmp_path / "points.gpkg")
    assert not under(read_vector(tmp_path / "points.gpkg"), trained, site.grid).any()
    result, used = (
        cli.json("assess", path, "--reference", site.labelled),
        under(site.points, trained, site.grid),
    )
    assert (result["left_out"]["trained"], result["samples"]) == (used.sum(), (~used).sum())
    result = cli.json("assess", path, "--reference", raleigh / "reference.tif")
    assert (
        result["overall_accuracy"]
        == (site.truth == site.mapped)[~trained & (site.truth > 0)].mean()
    )
    path = write_map(tmp_path / "all.tif", site.mapped, site.grid, trained=site.truth > 0)
    assert "used in training" in cli.error("assess", path, "--reference", raleigh / "polygons.gpkg")
    assert "used in training" in cli.error("sample", path, "-n", 50, "-o", tmp_path / "none.gpkg")


@pytest.mark.filterwarnings("ignore:Column names longer", "ignore:Normalized")
@pytest.mark.parametrize("suffix", [".shp", ".geojson", ".csv"])
def test_the_design_survives_another_format(cli, site, tmp_path, suffix):
    points, path = site.points.to_crs(4326), tmp_path / f"points{suffix}"
    points.to_wkt(rounding_precision=9).to_csv(path) if suffix == ".csv" else points.to_file(path)
    expected, found = (
        cli.json("assess", site.map, "--reference", file) for file in (site.labelled, path)
    )
    assert found["design"] == "recorded"
    assert found["area_weighted"]["overall_accuracy"] == pytest.approx(
        expected["area_weighted"]["overall_accuracy"]
    )


def test_unlabelled_points_are_counted_and_an_unlabelled_stratum_is_told_of(site):
    points = site.points.copy()
    forest = under(points, site.mapped, site.grid) == 5
    points.loc[forest, "class"] = np.resize([None, "", " "], forest.sum())
    result = assess_map(site.map, points)
    assert (result.left_out["unlabelled"], result.names) == (forest.sum(), NAMES)
    assert result.weighted.matrix.total == pytest.approx(
        ((site.mapped > 0) & (site.mapped != 5)).sum() * HECTARES
    )
    ground, water = (site.mapped > 0).sum() * HECTARES, result.weighted.areas[5]
    assert sum(area.value for area in result.weighted.areas) == pytest.approx(ground)
    assert (
        water.high > (site.mapped == 5).sum() * HECTARES
    )  # all that is mapped as forest might be water
    assert any("no usable point" in warning for warning in result.warnings)


def test_only_the_points_in_the_study_area_need_a_class(site, tmp_path):
    west, south, _, north = site.grid.bounds
    box = shapely.box(west, south, west + 200 * 28.5, north)
    area = save(gpd.GeoDataFrame(geometry=[box], crs=site.points.crs), tmp_path / "area.gpkg")
    part = site.points.assign(**{"class": site.points["class"].where(site.points.within(box))})
    whole, partly = (
        assess_map(site.map, points, area=area).weighted for points in (site.points, part)
    )
    assert partly.matrix.counts == pytest.approx(whole.matrix.counts)
    assert sum(area.value for area in partly.areas) == pytest.approx(
        (site.mapped[:, :200] > 0).sum() * HECTARES
    )


@pytest.mark.parametrize(
    ("epsg", "transform", "hectares"),
    [
        (2264, Affine(100, 0, 2e6, 0, -100, 7e5), (1000 * 1200 / 3937) ** 2 / 1e4),
        (4326, Affine(0.1, 0, 10, 0, -0.1, 60), None),  # taken from the geodesic area of pyproj
    ],
)
def test_areas_in_feet_and_degrees(cli, tmp_path, epsg, transform, hectares):
    grid = Grid(10, 10, transform, CRS.from_epsg(epsg))
    if hectares is None:
        ground = gpd.GeoSeries([shapely.box(*grid.bounds).segmentize(0.001)], crs=epsg)
        hectares = ground.crs.get_geod().geometry_area_perimeter(ground[0])[0] / 1e4
    codes = np.repeat([0, 1, 2], [10, 50, 40]).reshape(10, 10)
    path = write_map(tmp_path / "map.tif", codes, grid, NAMES[:2])
    result = cli.json("assess", path, "--reference", path)
    mapped = sum(land["mapped_hectares"] for land in result["classes"])
    assert mapped + result["unmapped_hectares"] == pytest.approx(hectares)


@pytest.mark.lowest
def test_names_stay_text_in_the_report_and_the_table(cli, site, tmp_path):
    names = ['<b>R&D</b> "x"', "=1+1", "$\\bad{$", "森林", *NAMES[4:]]
    path = write_map(tmp_path / "map.tif", site.mapped, site.grid, names)
    points = save(
        site.points.replace({"class": dict(zip(NAMES, names, strict=True))}),
        tmp_path / "points.gpkg",
    )
    result = cli.json(
        "assess", path, "--reference", points, "-o", tmp_path / "a.html", "-o", tmp_path / "a.csv"
    )
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["map_class"] for row in rows] == [
        names[0],
        "'=1+1",
        *names[2:],
        "(unmapped)",
        "(all)",
    ]
    assert int(rows[0]["reference: forest"]) == result["confusion_matrix"]["counts"][0][4]
    assert (
        float(rows[-1]["area_weighted_overall_accuracy"])
        == result["area_weighted"]["overall_accuracy"]
    )
    page = open_page(tmp_path / "a.html")
    assert {*names, "Map ↓ Reference →", "Unmapped"} <= set(page.texts)
    assert "b" not in page.tags
    assert "Area-weighted accuracy" in page.texts
    assert "Overall accuracy" not in page.texts


def test_a_stratified_sample_shows_no_unweighted_figure(cli, site):
    command = "assess", site.map, "--reference", site.labelled
    figures = cli.json(*command)
    summary = cli.run(*command).stdout
    assert f"{figures['area_weighted']['kappa']:.3f}" in summary
    assert f"{figures['kappa']:.3f}" not in summary
    assert f"{figures['overall_accuracy']:.1%}" not in summary


def test_a_retrained_map_has_stehmans_standard_error(site, tmp_path):
    """The variance of his overall accuracy is the sum of W² s² / n over the strata."""
    retrained = np.where(site.truth > 0, ndimage.median_filter(site.truth, 9).clip(1), 0)
    path = write_map(tmp_path / "retrained.tif", retrained, site.grid)
    is_right = under(site.points, retrained, site.grid) == under(site.points, site.truth, site.grid)
    strata = site.points.assign(right=is_right.astype(float)).groupby("design_stratum")
    shares = strata["design_hectares"].first() / strata["design_hectares"].first().sum()
    variance = (shares**2 * strata["right"].var() / strata.size()).sum()
    accuracy = assess_map(path, site.points).weighted.overall_accuracy
    assert accuracy.standard_error == pytest.approx(variance**0.5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "either -n or --standard-error"),
        (("-n", 5), "Give -n 14 or more"),
        (("-n", 100, "--floor", 50), "lower --floor"),
        (("-n", 10**9), "100,000"),
        (("--standard-error", 2), "give 0.01"),
    ],
)
def test_a_bad_size_is_refused(cli, site, tmp_path, words, message):
    assert message in cli.error("sample", site.map, *words, "-o", tmp_path / "points.gpkg")
    assert not list(tmp_path.iterdir())


def test_a_bad_assessment_is_refused(cli, raleigh, site, tmp_path):
    def refusal(reference, *words):
        return cli.error("assess", site.map, "--reference", reference, *words)

    assert "records its own design" in refusal(site.labelled, "--design", "random")
    assert "is not points" in refusal(raleigh / "polygons.gpkg", "--design", "random")
    assert ".html" in refusal(site.labelled, "-o", tmp_path / "report.pdf")
    assert "has the name or code" in refusal(
        save(site.points.assign(**{"class": "ice"}), tmp_path / "ice.gpkg")
    )
    assert "falls on the map" in refusal(
        save(site.points.set_geometry(site.points.translate(1e5)), tmp_path / "o.gpkg")
    )
    assert "was changed" in refusal(
        save(site.points.assign(design_stratum=1), tmp_path / "changed.gpkg")
    )
