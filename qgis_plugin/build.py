"""Build the plugin's zip: `python qgis_plugin/build.py dist/landcover-qgis.zip`."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "landcover_qgis"
_BUILD_WHEEL = "import sys, setuptools.build_meta as meta; meta.build_wheel(sys.argv[1])"
_CACHES = shutil.ignore_patterns("__pycache__")


def build(output: Path) -> None:
    """Write the zip, with a wheel of `landcover`, its description, and its version."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        plugin = Path(scratch, PACKAGE)
        shutil.copytree(ROOT / "qgis_plugin" / PACKAGE, plugin, ignore=_CACHES)
        shutil.copy(ROOT / "LICENSE", plugin)

        # From a copy, since setuptools would add whatever an earlier build left in build/.
        shutil.copytree(ROOT / "landcover", source / "landcover", ignore=_CACHES)
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, source)
        _python(source, "-c", _BUILD_WHEEL, str(plugin))

        description = _python(source, "-m", "landcover", "--describe")
        (plugin / "commands.json").write_text(description, encoding="utf-8")
        with (plugin / "metadata.txt").open("a", encoding="utf-8") as metadata:
            print(f"version={json.loads(description)['version']}", file=metadata)

        output.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(shutil.make_archive(str(plugin), "zip", scratch, PACKAGE), output)


def _python(folder: Path, *words: str) -> str:
    return subprocess.run(
        [sys.executable, *words], cwd=folder, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


if __name__ == "__main__":
    build(Path(sys.argv[1]))
