"""The panel names a class to the command by its spelling, so the two must read it alike."""

import runpy

from hypothesis import example, given
from hypothesis import strategies as st
from plugin_launch import ROOT

from landcover.core.names import name_key

MODULE = ROOT / "qgis_plugin" / "landcover_qgis" / "panel" / "spelling.py"
spelling = runpy.run_path(str(MODULE))["spelling"]


@given(st.text("aAéÉßΣς3. \t\u00a0", max_size=8))
@example("Forêt .")
def test_the_command_takes_the_panels_spelling_for_the_same_class(name):
    assert name_key(spelling(name)) == name_key(name)


def test_both_ignore_case_spaces_and_a_final_full_stop():
    names = ["open water", " Open  Water", "OPEN WATER.", "open water ."]
    assert set(map(spelling, names)) == set(map(name_key, names)) == {"open water"}
