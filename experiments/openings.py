"""Draws the commonest openings of a run over its training, as its report does.

python experiments/openings.py runs/chess experiments/results/chess_openings.svg
"""

import sys

from alphazero_jax.reports.patterns import plot_patterns
from alphazero_jax.storage.metrics import read_lines
from alphazero_jax.storage.workdir import Workdir

if __name__ == "__main__":
    run = Workdir.at(sys.argv[1])
    games = read_lines(run.openings_file)
    history = read_lines(run.metrics_file)
    figure = plot_patterns(games, "openings", history, None, "tab:blue")
    assert figure, "no game of that run has ended"
    figure.savefig(sys.argv[2], metadata={"Date": None})
