"""`Records`: the source of a supervised stage's games."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.config.settings import Settings, setting
from alphazero_jax.game_names import HANDICAP_KOMI, MAX_KOMI
from alphazero_jax.games.game import Game
from alphazero_jax.games.go import bitset
from alphazero_jax.games.go.game import GoGame, as_go
from alphazero_jax.games.go.playouts import final_owners
from alphazero_jax.learning.replaying import Positions, replayer_of
from alphazero_jax.learning.update import Learner
from alphazero_jax.models.model import Params
from alphazero_jax.models.towers import judges_territory, reads_komi
from alphazero_jax.platforms import in_groups
from alphazero_jax.records.batches import GameBatch
from alphazero_jax.training.data import DataSets, Split

_MARGIN_PER_POINT = 1 / 36  # Ten points on 19x19.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Records(Settings):
    """The games in a run's `--records`, as a source of examples.

    Attributes:
        is_self_judged: in Go, whether the network says who owns each point at a record's end.
            Otherwise one random playout finishes the game.
    """

    komi_spread: float = setting(0.0, "Mean change of a record's komi.", low=0, high=MAX_KOMI)
    is_self_judged: bool = False

    def split(self, data: DataSets) -> Split:
        """Returns its games, for training and held out."""
        return data.records

    def varied(self, game: Game, games: GameBatch, random: np.random.Generator) -> GameBatch:
        """Returns games as they are learned, which in Go may be under another komi.

        Most records give no margin, so a winner's is taken to be exponentially distributed, and
        the target is the mean result over that.
        """
        if not self.komi_spread:
            return games
        changes = np.round(2 * random.laplace(0, self.komi_spread, len(games.komi))) / 2
        against_winner = np.maximum(changes * games.outcomes, 0)
        still_wins = np.exp(-against_winner / (_MARGIN_PER_POINT * as_go(game).size ** 2))
        is_tie = games.outcomes == 0
        outcomes = np.where(is_tie, -np.sign(changes), games.outcomes * (2 * still_wins - 1))
        return games.replace(komi=np.float32(games.komi + changes), outcomes=np.float32(outcomes))

    def positions(self, learner: Learner, params: Params, games: GameBatch) -> Positions:
        """Returns the picked positions of some games, as a learner's model and heads store them."""
        game = learner.game
        if isinstance(game, GoGame):
            games = _with_komi(game, games, is_read=reads_komi(learner.model, game))
        replayer = replayer_of(game, games)
        owners = None
        if judges_territory(learner.model, game):
            ends = replayer.ends()
            key = jax.random.key(games.picks.sum())  # The picks are random.
            owners = self._owners(learner, params, key, ends) * ends.position.sign[:, None]
        return replayer.positions(learner.model, learner.heads, owners)

    def _owners(self, learner: Learner, params: Params, key: Array, ends: bitset.Board) -> Array:
        """Returns `[G, P]` who owns each point of the last boards, 1 for the mover."""
        game = as_go(learner.game)

        def predicted(boards: bitset.Board) -> Array:
            inputs = learner.model.encode(game, jax.vmap(game.bitset.state_of)(boards))
            return jnp.asarray(learner.model.apply(game, params, inputs).outputs["ownership"])

        if self.is_self_judged:
            return in_groups(predicted, ends)
        zeros = jnp.zeros_like(ends.position.passes)
        resumed = ends.position.replace(passes=zeros, move_number=zeros)
        return jnp.float32(final_owners(resumed, key, 2 * game.size**2))


def _with_komi(game: GoGame, games: GameBatch, *, is_read: bool) -> GameBatch:
    """Returns the games with a komi each.

    An unknown komi is taken as the usual one, and teaches nothing of what komi is worth.
    """
    assert games.stones is not None
    is_unknown = jnp.isnan(games.komi)
    usual = jnp.where(games.stones.sum(axis=1) > 1, HANDICAP_KOMI, game.komi)
    outcomes = jnp.where(is_unknown & is_read, jnp.nan, games.outcomes)
    return games.replace(komi=jnp.where(is_unknown, usual, games.komi), outcomes=outcomes)
