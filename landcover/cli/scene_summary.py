"""What `info` shows of a scene."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from landcover.cli.terminal import Terminal
    from landcover.core.scene import Scene
    from landcover.workflows.info import Survey

_LEVELS = {"L1": "Level 1", "L2": "Level 2"}


def show_survey(terminal: Terminal, scene: Scene, survey: Survey) -> None:
    from landcover.io.scenes.sensors import display_name

    grid = scene.grid
    known = (scene.name, display_name(scene.sensor), _LEVELS.get(scene.level or ""), scene.date)
    terminal.line(", ".join(filter(None, known)))
    size = f"{grid.width:,} columns by {grid.height:,} rows"
    if grid.crs:
        code = grid.crs.to_authority()
        pixel = f"{abs(grid.transform.a):g} x {abs(grid.transform.e):g} {grid.crs.units_factor[0]}"
        size += f", pixels of {pixel}, {':'.join(code) if code else 'a CRS with no code'}"
    terminal.line(size)
    terminal.line(f"Values: {scene.units or 'as stored, since no units are stated'}")
    terminal.table(("Band", "Mean"), [(band, "-" if m is None else f"{m:.5g}") for band, m in survey.mean.items()])
    kinds = [kind for kind in survey.pixels if kind != "gaps"]
    terminal.table(
        ("Pixels in the area" if scene.area else "Pixels", "Count", "Share"),
        [(kind, f"{survey.pixels[kind]:,}", f"{survey.shares[kind]:.1%}") for kind in kinds],
    )
    if survey.striped:
        terminal.line(
            f"The fill includes stripes like those of Landsat 7 since May 2003 (SLC-off): {survey.shares['gaps']:.1%} "
            "of all pixels. They stay no-data in a map, unless you classify with --fill-gaps."
        )
    for note in scene.notes:
        terminal.line(note)
