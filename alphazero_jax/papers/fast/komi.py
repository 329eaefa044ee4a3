"""Records hold few values of komi, so they teach what a point is worth only if it is varied."""

import dataclasses

import numpy as np

from alphazero_jax.game_names import MAX_KOMI
from alphazero_jax.records.drawing import Draw
from alphazero_jax.settings import setting
from alphazero_jax.training.supervised import Supervised

_MARGIN_PER_POINT = 1 / 36  # Ten points on 19x19.


@dataclasses.dataclass(frozen=True, kw_only=True)
class VariedKomi(Supervised):
    """Learns each game under another komi. Most records give no margin, so a winner's is taken to
    be exponentially distributed, and the target is the mean result over that."""

    komi_spread: float = setting(0.0, "Mean change of a record's komi.", low=0, high=MAX_KOMI)

    def augmented(self, draw: Draw, random: np.random.Generator) -> Draw:
        if not self.komi_spread:
            return draw
        changes = np.round(2 * random.laplace(0, self.komi_spread, len(draw.komi))) / 2
        against_winner = np.maximum(changes * draw.outcomes, 0)
        still_wins = np.exp(-against_winner / (_MARGIN_PER_POINT * self.game.size**2))
        ties = draw.outcomes == 0
        outcomes = np.where(ties, -np.sign(changes), draw.outcomes * (2 * still_wins - 1))
        return draw.replace(komi=np.float32(draw.komi + changes), outcomes=np.float32(outcomes))
