"""Build the plugin's zip: `python qgis_plugin/build.py dist/landcover-qgis.zip`.

The official plugin repository needs the project's addresses. They are read from the environment
variables PLUGIN_REPOSITORY, PLUGIN_TRACKER, PLUGIN_HOMEPAGE, PLUGIN_AUTHOR and PLUGIN_EMAIL.
"""

import configparser
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "landcover_qgis"
_BUILD_WHEEL = "import sys, setuptools.build_meta as meta; meta.build_wheel(sys.argv[1])"
_CACHES = shutil.ignore_patterns("__pycache__", ".*")

_WEB_ADDRESS = (r"https?://[^\s/]+\S*", "a web address that starts with https://")
# The pattern that each address must match, and the same in words.
_ADDRESSES = {
    "repository": _WEB_ADDRESS,
    "tracker": _WEB_ADDRESS,
    "homepage": _WEB_ADDRESS,
    "author": (r"[^/\n]+", "a name on one line, with no slash"),
    "email": (r"[^\s@]+@[^\s@]+\.[^\s@]+", "an email address"),
}
# The hosts that RFC 2606 keeps for examples.
_PLACEHOLDER = re.compile(
    r"(://|@)([\w-]+\.)*(example\.(com|net|org)|example|invalid|test|localhost)([:/]|$)",
    re.IGNORECASE,
)


def main(output: Path) -> None:
    """Build the zip with the environment's addresses, and say whether it may be published."""
    addresses = read_addresses(os.environ)
    build(output, addresses)
    missing = [_variable(key) for key in _ADDRESSES if key not in addresses]
    if missing:
        print(f"{output} can be installed by hand, but it is not fit to publish.")
        print(f"For the plugin repository, set {', '.join(missing)}.")
    else:
        print(f"{output} is ready for the plugin repository, which will try its web addresses.")


def read_addresses(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the addresses that are set, by their key in metadata.txt. Stop at a wrong one."""
    addresses = {}
    for key, (pattern, wanted) in _ADDRESSES.items():
        value = variables.get(_variable(key), "").strip()
        if not value:
            continue
        if not re.fullmatch(pattern, value):
            sys.exit(f"{_variable(key)} must be {wanted}, but it is {value!r}.")
        if _PLACEHOLDER.search(value):
            sys.exit(f"{_variable(key)} is the placeholder {value!r}. Give the real one, or none.")
        addresses[key] = value
    return addresses


def build(output: Path, addresses: Mapping[str, str] | None = None) -> None:
    """Write the zip, with a wheel of `landcover`, its description, and its manual."""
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
        _complete_metadata(plugin, json.loads(description)["version"], addresses or {})
        _python(ROOT / "qgis_plugin", "help_pages.py", str(ROOT / "docs"), str(plugin / "help"))

        output.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(shutil.make_archive(str(plugin), "zip", scratch, PACKAGE), output)


def _variable(key: str) -> str:
    return f"PLUGIN_{key.upper()}"


def _complete_metadata(plugin: Path, version: str, addresses: Mapping[str, str]) -> None:
    metadata = configparser.ConfigParser()
    # The keys keep their capitals.
    metadata.optionxform = str  # type: ignore[assignment, method-assign]
    metadata.read(plugin / "metadata.txt", encoding="utf-8")
    changelog = (plugin / "CHANGELOG.md").read_text(encoding="utf-8")
    latest_release = changelog.split("\n## ")[1].strip()
    for key, value in {"version": version, "changelog": latest_release, **addresses}.items():
        # QGIS and the repository both read a lone % as the start of a reference.
        metadata["general"][key] = value.replace("%", "%%")
    with (plugin / "metadata.txt").open("w", encoding="utf-8") as file:
        metadata.write(file, space_around_delimiters=False)


def _python(folder: Path, *words: str) -> str:
    return subprocess.run(
        [sys.executable, *words], cwd=folder, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


if __name__ == "__main__":
    main(Path(sys.argv[1]))
