"""The notebook and the manual's code run, and the manual lists the whole API."""

import re

import nbclient
import nbformat

import alphazero_jax as az
from tests.helpers import ROOT, TINY


def test_the_notebook_trains_resumes_and_shows_a_game(tmp_path):
    notebook = nbformat.read(ROOT / "colab" / "train.ipynb", as_version=4)
    nbformat.validate(notebook)
    (parameters,) = (c for c in notebook.cells if "parameters" in c.metadata.get("tags", ()))
    parameters.source += f"\nWORKDIR, MINUTES, SETTINGS = 'run', 100, {TINY | {'iterations': 2}}"
    (training,) = (cell for cell in notebook.cells if "az.train(" in cell.source)
    resuming = nbformat.v4.new_code_cell(f"SETTINGS['iterations'] = 4\n{training.source}")
    notebook.cells.insert(notebook.cells.index(training) + 1, resuming)

    nbclient.execute(notebook, cwd=str(tmp_path), timeout=400)
    assert [line["iteration"] for line in az.read_metrics(tmp_path / "run")] == [1, 2, 3, 4]
    drawn = [
        c
        for c in notebook.cells
        if any("image/png" in o.get("data", ()) for o in c.get("outputs", ()))
    ]
    assert len(drawn) == 3  # Both runs' live plots, and the game.


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text()
    assert set(re.findall(r"^\| `az\.(\w+)", page, re.MULTILINE)) == set(az.__all__)
    assert all(getattr(az, name).__doc__ for name in az.__all__)


def test_the_board_example_runs():
    page = (ROOT / "docs" / "go.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(code, names)
    assert names["evaluation"].value.shape == (1,)
