"""`jupyter execute --inplace notebooks/*.ipynb` runs the notebooks and stores their outputs."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def count_pictures(notebook):
    return sum("image/png" in output.get("data", ()) for output in outputs(notebook))


def complaints(notebook):
    return [
        output
        for output in outputs(notebook)
        if output.output_type == "error" or output.get("name") == "stderr"
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_clean_and_runs_again(path, monkeypatch):
    notebook = nbformat.read(path, 4)
    pictures = count_pictures(notebook)
    assert pictures and not complaints(notebook) and path.stat().st_size < 600_000
    texts = [output.get("text") or output.data["text/plain"] for output in outputs(notebook)]
    assert not re.search(r"(?<![\w.])(/\w+){2}|\b[A-Z]:\\", json.dumps(texts))

    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": path.parent}}).execute()
    assert count_pictures(notebook) == pictures and not complaints(notebook)
