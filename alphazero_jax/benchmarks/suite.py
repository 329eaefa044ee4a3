"""The rows of `bench`."""

from collections.abc import Callable, Iterator, Sequence

from alphazero_jax.benchmarks.boards import board_row, pieces_row
from alphazero_jax.benchmarks.katago import katago_row
from alphazero_jax.benchmarks.searches import (
    chess_tree_row,
    engine_row,
    playout_row,
    rollout_row,
    tree_growth_row,
    tree_row,
)
from alphazero_jax.benchmarks.selfplay import NetworkBench, pipeline_row
from alphazero_jax.benchmarks.starting import start_row
from alphazero_jax.benchmarks.timing import BenchRow
from alphazero_jax.errors import UserError, checks_arguments, unknown


@checks_arguments
def bench(rows: Sequence[str] | None = None, *, katago: str | None = None) -> Iterator[BenchRow]:
    """Times the named rows, or all of them, and yields each when it is done.

    The row `katago_9` needs the program `katago`, and one of its networks' files as `katago`.
    """
    network = NetworkBench()
    measures: dict[str, Callable[[], BenchRow]] = {
        "board_9": lambda: board_row(9),
        "board_19": lambda: board_row(19),
        "board_chess": lambda: pieces_row("chess"),
        "board_shogi": lambda: pieces_row("shogi"),
        "playout_9": lambda: playout_row(9),
        "playout_19": lambda: playout_row(19),
        "tree_200": lambda: tree_row(200),
        "tree_800": lambda: tree_row(800),
        "tree_8000": tree_growth_row,
        "tree_chess": chess_tree_row,
        "engine_9": lambda: engine_row(9),
        "engine_19": lambda: engine_row(19),
        "rollout_19": rollout_row,
        "selfplay_9": lambda: network.selfplay_row("selfplay_9"),
        "selfplay_19": lambda: NetworkBench("go_19x19", (2, 4, 8)).selfplay_row("selfplay_19"),
        "selfplay_chess": lambda: NetworkBench("chess", (8, 32)).selfplay_row("selfplay_chess"),
        "network_9": network.network_row,
        "pipeline_9": pipeline_row,
        "start_9": start_row,
    }
    if katago:
        measures["katago_9"] = lambda: katago_row(katago)
    elif "katago_9" in (rows or ()):
        raise UserError("the row katago_9 needs one of KataGo's networks; add --katago=FILE")
    for name in rows or ():
        if name not in measures:
            raise unknown("row", name, measures)
    return (measures[name]() for name in rows or measures)
