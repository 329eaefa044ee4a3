"""One search of one position, kept whole so that it can be looked at."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import mctx
import numpy as np
import pgx
from jax import Array

from alphazero_jax import runtime
from alphazero_jax.config.match import MatchConfig
from alphazero_jax.errors import UserError
from alphazero_jax.games.go.coordinates import to_vertex
from alphazero_jax.networks.network import Params
from alphazero_jax.play.entrants import Entrant
from alphazero_jax.play.match import match_game
from alphazero_jax.play.players import SearchPlayer
from alphazero_jax.play.table import Table
from alphazero_jax.search.search import Search
from alphazero_jax.search.shared import run_shared
from alphazero_jax.search.tree import ROOT


@dataclasses.dataclass(frozen=True)
class SearchResult:
    """What a search found. Arrays over moves go row by row from the top left, and then the pass.

    Attributes:
        player: the player's text form.
        size: the side of the board.
        stones: `[P]` the position: 1 for Black, -1 for White and 0 for empty.
        move: the move that it chose, such as `E5`.
        policy: `[A]` what self-play would learn from it.
        tree: an unbatched `mctx.Tree` of NumPy arrays. Values are for the mover at each node.
    """

    player: str
    size: int
    stones: np.ndarray
    move: str
    policy: np.ndarray
    tree: mctx.Tree

    @property
    def visits(self) -> np.ndarray:
        """`[A]` the simulations that each move got."""
        return np.asarray(self.tree.children_visits[ROOT])


def search_once(entrant: Entrant, vertices: Sequence[str], config: MatchConfig) -> SearchResult:
    """Searches the position after `vertices`."""
    game = match_game(config)
    player, size = entrant.make_player(game), game.go.size
    if not isinstance(player, SearchPlayer):
        raise UserError(f"{entrant.name} does not search; try uct or gumbel:net=go9")
    runtime.require_memory(runtime.make_mesh(1), {"the simulations": player.search.tree_bytes()})
    table = Table.after(game, config.komi, vertices)
    found = _search(player.search, entrant.params, jax.random.key(config.seed), table.states)
    tree, move, policy = jax.tree.map(lambda field: np.asarray(field)[0], found)
    vertex = to_vertex(int(move), size)
    return SearchResult(entrant.name, size, table.stones(0), vertex, policy, tree)


@functools.partial(jax.jit, static_argnums=0)
def _search(
    search: Search, params: Params, key: Array, states: pgx.State
) -> tuple[mctx.Tree, Array, Array]:
    trees = run_shared(search, runtime.make_mesh(), params, key, states)
    return trees.replace(embeddings=None, extra_data=None), *search.conclude(trees)
