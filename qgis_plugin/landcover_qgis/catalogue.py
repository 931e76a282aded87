"""The commands of the toolbox, with the titles and tags by which a user finds them."""

from __future__ import annotations

from typing import NamedTuple


class Entry(NamedTuple):
    """How the toolbox presents one command.

    Attributes:
        title: It starts with the command's name, by which messages and the manual refer to it.
        tags: More words for the toolbox's search, with commas between them.
        page: The page of the manual that the button Help opens.
        output: The title of the parameter OUTPUT.
    """

    title: str
    tags: str
    page: str
    output: str


CATALOGUE = {
    "search": Entry(
        title="Search for satellite scenes",
        tags="stac,catalogue,download,imagery,landsat,sentinel,hls",
        page="search",
        output="Scenes found",
    ),
    "composite": Entry(
        title="Composite many dates without cloud",
        tags="cloud-free,median,mosaic,time series,seasons,landsat,sentinel",
        page="series",
        output="Composite",
    ),
    "prepare": Entry(
        title="Prepare a scene for labelling",
        tags="classification,training data,stack,false colour,false color,landsat,sentinel",
        page="qgis",
        output="Folder for labelling",
    ),
    "classify": Entry(
        title="Classify land cover",
        tags="supervised classification,object-based,obia,machine learning,svm,land use,lulc,"
        "time series,accuracy",
        page="labels",
        output="Land-cover map",
    ),
    "batch": Entry(
        title="Batch classification of many scenes",
        tags="classify,land cover,model,tiles,mosaic,region",
        page="batch",
        output="Folder for maps",
    ),
    "change": Entry(
        title="Change detection between dates",
        tags="classification,land cover,time series,deforestation,loss,transitions",
        page="change",
        output="Change map",
    ),
    "refine": Entry(
        title="Refine a classification",
        tags="sieve,minimum mapping unit,merge classes,reclassify,polygonize,vectorize",
        page="areas",
        output="Refined map",
    ),
    "areas": Entry(
        title="Areas by class and district",
        tags="classification,land cover,hectares,zonal statistics,zones",
        page="areas",
        output="Table of areas",
    ),
    "sample": Entry(
        title="Sample points for accuracy assessment",
        tags="classification,validation,stratified random sampling,reference",
        page="validation",
        output="Validation sample",
    ),
    "assess": Entry(
        title="Assess a map's accuracy",
        tags="classification,accuracy assessment,validation,confusion matrix,error matrix,kappa,"
        "area estimation,olofsson",
        page="validation",
        output="Accuracy report",
    ),
}
