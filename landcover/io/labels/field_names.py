"""What the name of a field says about its use, as GIS programs and survey tools name them."""

from __future__ import annotations

import re
from collections.abc import Callable

from landcover.core.names import column_key

SHAPEFILE_NAME_LENGTH = 10  # a shapefile cuts the names of its fields to so many characters


def _named(*patterns: str) -> Callable[[str], bool]:
    """Return a test of whether a field's name, in any spelling, matches one of the patterns."""
    pattern = re.compile("|".join(patterns))
    return lambda name: pattern.fullmatch(column_key(name)) is not None


is_class_like = _named(
    r".*(class|clase|klass|label|cover|landuse|land_use|lulc|categor).*", "lc|type"
)
# A name that leaves no doubt, also after the group or the question number of a form.
is_surely_class = _named(
    r"(.*[/:]|\d+_|(group|grp|data)\w*_)?"
    r"((land_?(cover|use)|cover|lulc|lc)(_?(class|type))?|class(e|_?name)?|clase|klasse)"
)
# Such as `tree_cover`, whose whole numbers are percentages.
is_cover_of_something = _named(r".*(?<!land)(?<!land_)cover")
is_code = _named(r".*(code|value).*", "dn")
is_code_or_name = _named(r".*(code|name|nom|value).*", r"(.*_)?id", "dn")
is_colour = _named(r"(.*_)?colou?r")
is_serial_number = _named(
    r"(ogc_|orig_)?fid(_\d+)?", r"object_?id(_\d+)?", "[og]id|uu?id|globalid|point|unnamed.*"
)
is_never_class = _named(
    "design_.*",
    "notes?|comments?|remarks?|date|year",
    "(.*_)?colou?r|fill.*|stroke.*|marker_.*",
    "(shape_)?(area|len|leng|length)",
)
# What GPS units and survey tools record by themselves. It is the class only if nothing else is.
is_bookkeeping = _named(
    "_.*|pl_.*|meta[_/:].*|system:.*|ec5_.*|(gpxx|wptx1|ctx)_.*",
    "(.*_)?(accuracy|altitude|precision|srs)(_.*)?",
    "utm_.*|sym|symbol|ele|fix|sat|[hvp]dop|displaymode",
    "count|operator|email|flagged.*|creator|editor",
    "(user|submitter|device|subscriber|sim|instance)_?(name|id|serial)",
    "(created|uploaded|submitted|edited)_(at|by)",
    "(creation|edit|submission)_?(date|time)|start|end|today|time",
    "status|review_?state|edits|form_?version|attachments.*",
    "imagery_.*|collection_time|analysis_duration|actively_saved.*|plot_file|(plot|sample)_?id",
)

# The fields of other programs' training files: the one to use, then the one that goes with it.
TRAINING_FILE_FIELDS = (
    ("classname", "classvalue"),  # ArcGIS
    ("classname", "value"),
    ("mc_id", "mc_name"),  # the macroclasses of the Semi-Automatic Classification Plugin
    ("mc_id", "mc_info"),
    ("macroclass_id", "macroclass_name"),
    ("macroclass_id", "class_id"),
    ("land_use_category_label", "land_use_category"),  # Collect Earth
)
