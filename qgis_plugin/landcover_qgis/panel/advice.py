"""Putting the command's advice in the words of the panel."""

from __future__ import annotations

import re

from ..catalogue import CATALOGUE
from ..parameters import Command
from .options_box import offered_for

# The options for which the panel has a control of its own, by their flag.
_CONTROLS = {
    "--labels": "“Labels” in step 2",
    "--field": "“Class field” in step 2",
    "--like": "“Search afresh” in step 4",
    "--suggest": "“Label suggested points” in step 4",
    "-n": "“Points” in step 5",
    "--zones": "“Districts” in step 5",
    "--zone-field": "“Named by” in step 5",
    "--from": "“From”",
    "--to": "“To”",
    "--collection": "“Collection”",
    "--api": "“STAC service”",
    "--max-cloud": "“Most cloud”",
}
_COMMANDS = {
    "`landcover sample` and `landcover assess`": "step 5, Validate",
    "`landcover sample`": "“Draw a sample” in step 5",
    "`landcover assess`": "“Assess” in step 5",
    "`classify --suggest`": _CONTROLS["--suggest"],
    "`landcover classify`": "“Map”",
    "`landcover composite`": "“Get the image” in step 1",
    "`landcover refine --merge`": "“Merge” in step 2",
    " Check it with `landcover info`.": "",
}


def spell(command_name: str, flag: str, value: str | None = None) -> str:
    """Return the panel's control for an option, or else the toolbox's, with any value."""
    if flag == "--area" and command_name in ("search", "composite"):
        return "“Area”"
    if flag not in _CONTROLS:
        title = Command(command_name).spell(flag, value)
        if any(flag in option.flags for option in offered_for(command_name)):
            return f"{title} under More options"
        return f"{title} in “{CATALOGUE[command_name].title}” of the Processing toolbox"
    if value is None:
        return _CONTROLS[flag]
    return _CONTROLS[flag].replace("”", f": {value}”")


def reword(text: str) -> str:
    """Replace the commands that a message names by the panel's controls, or by the toolbox's."""
    for command, control in _COMMANDS.items():
        text = text.replace(command, control)
    return re.sub(r"`landcover (\w+)`", r"Landcover's “\1” in the Processing toolbox", text)
