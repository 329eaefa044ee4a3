"""Games that start from stored positions: Go-Exploit's uniformly, or those of high regret."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from alphazero_jax.config.settings import Settings, setting


class Archive(struct.PyTreeNode):
    """One stored game of at most `M` moves for each of `G` parallel games.

    Attributes:
        moves: `[G, M]` its moves.
        priorities: `[G, M]` the log of the weight of the position before each, or `-inf`.
        values: `[G, M]` the first player's value of each move of the game in progress; NaN where
            none was searched.
    """

    moves: Array
    priorities: Array
    values: Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class Starts(Settings):
    """Starts games from positions of the last one that each parallel game has finished.

    A position's regret is the mean squared error of the searches from there to the end.
    """

    share: float = setting(
        0.0, "Share of the games that start from a stored position.", low=0, high=1
    )
    regret: float = setting(
        0.0,
        "A position's chance goes by its regret to this power; 0 is uniform.",
        low=0,
        high=100,
        needs="share>0",
    )

    def init(self, moves: Array) -> Archive | None:
        """Returns an empty archive for games of `[G, M]` moves."""
        if not self.share:
            return None
        return Archive(moves, jnp.full(moves.shape, -jnp.inf), jnp.full(moves.shape, jnp.nan))

    def remember(
        self, archive: Archive, moves: Array, numbers: Array, values: Array, ended: Array
    ) -> Archive:
        """Notes `[G]` values for the moves with those `numbers`, and stores the games that `ended`.

        The last search stands for the result, so a search for the score serves too.
        """
        so_far = archive.values.at[jnp.arange(len(moves)), numbers].set(values)
        is_searched = ~jnp.isnan(so_far)
        ended = ended[:, None]
        errors = jnp.where(is_searched, jnp.square(so_far - values[:, None]), 0)
        total, count = jax.lax.cumsum(jnp.stack([errors, is_searched]), axis=2, reverse=True)
        priorities = jnp.where(is_searched, self.regret * jnp.log(total / count + 1e-9), -jnp.inf)
        return Archive(
            jnp.where(ended, moves, archive.moves),
            jnp.where(ended, priorities, archive.priorities),
            jnp.where(ended, jnp.nan, so_far),
        )

    def draw(self, archive: Archive, key: Array) -> tuple[Array, Array]:
        """Returns the `[G, M]` moves of `G` drawn games, and `[G]` how many of them to play."""
        count, longest = archive.moves.shape
        chances = jnp.nan_to_num(jax.nn.softmax(archive.priorities.reshape(-1)))
        places = jax.random.choice(key, chances.size, (count,), p=chances)
        return archive.moves[places // longest], places % longest * (chances[places] > 0)
