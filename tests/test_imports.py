"""No import runs in a circle. import-linter checks only the layers, and not inside a package."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "landcover"


def module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def imported_modules(path, modules):
    """Return the `modules` that a file imports, also in functions and for type checking."""
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which this test cannot follow."
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                names.add(submodule if submodule in modules else node.module)
    return names.intersection(modules)


def test_no_import_runs_in_a_circle():
    modules = {module_name(path): path for path in PACKAGE.rglob("*.py")}
    imports = {name: imported_modules(path, modules) for name, path in modules.items()}
    assert "landcover.mapping.classify_tile" in imports["landcover.mapping.classify_scene"]
    TopologicalSorter(imports).prepare()  # its CycleError lists the modules of the circle
