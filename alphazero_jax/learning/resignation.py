"""AlphaGo Zero's resignation, at a threshold that the games which play on keep honest.

Each such game notes, for every threshold, who would have resigned first. A resignation is false
if that player does not go on to lose.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.games.game import Game
from alphazero_jax.learning.selfplay import Adjudicator, Transition

THRESHOLDS = np.arange(-100, -49, dtype=np.float32) / 100
"""No value is below the first, so a run starts there."""


class Watch(struct.PyTreeNode):
    """What each of `G` parallel games knows of `T` thresholds.

    Attributes:
        plays_on: `[G]` whether its game never resigns.
        resigners: `[G, T]` who fell below each threshold first in that game: 1 for the first
            player, -1 for the second and 0 for neither.
        level: `[G]` the index of the threshold in force, which is the same for all.
        games: `[G]` those that have ended in this iteration.
        resigned, false: `[G, T]` its played-on games that would have been resigned, and the false
            ones among them, with a weight that fades with age.
        tested, failed: `[G]` the same over the whole run, at the threshold then in force.
    """

    plays_on: Array
    resigners: Array
    level: Array
    games: Array
    resigned: Array
    false: Array
    tested: Array
    failed: Array


@dataclasses.dataclass(frozen=True)
class Resignation(Adjudicator):
    """A player resigns once its root and its best move are both below the threshold."""

    play_on: float = setting(0.1, "Share of the games that never resign.", low=0.001, high=1)
    false_rate: float = setting(
        0.05, "Most resignations that may be in games which were not lost.", low=0, high=1
    )
    memory: int = setting(400, "Recent played-on games that the threshold follows.", low=1)
    ending = "resigned"
    flag_group = "resign"

    def init(self, key: Array, games: int) -> Watch:
        zeros = jnp.zeros(games, jnp.int32)
        sums = jnp.zeros((games, len(THRESHOLDS)))
        plays_on = jax.random.bernoulli(key, self.play_on, (games,))
        return Watch(plays_on, jnp.int8(sums), zeros, zeros, sums, sums, zeros, zeros)

    def judge(
        self, game: Game, key: Array, transitions: Transition, memory: Watch
    ) -> tuple[Transition, Watch]:
        is_below = transitions.best_value[:, None] < THRESHOLDS
        first = transitions.sign[:, None] * is_below
        resigners = jnp.where(memory.resigners == 0, first, memory.resigners)
        in_force = jnp.arange(len(resigners)), memory.level
        played = transitions.ended_by(~memory.plays_on & is_below[in_force], -1)
        ended = played.discount == 0
        outcomes = played.reward * played.sign
        resigned = (ended & memory.plays_on)[:, None] & (resigners != 0)
        false = resigned & (resigners * outcomes[:, None] >= 0)
        return played, memory.replace(
            plays_on=jnp.where(ended, self.init(key, len(ended)).plays_on, memory.plays_on),
            resigners=resigners * ~ended[:, None],
            games=memory.games + ended,
            resigned=memory.resigned + resigned,
            false=memory.false + false,
            tested=memory.tested + resigned[in_force],
            failed=memory.failed + false[in_force],
        )

    def update(self, memory: Watch, total: Callable[[Any], Any]) -> tuple[Watch, dict[str, Array]]:
        sums = total(memory.replace(plays_on=None, resigners=None, level=None))
        # The highest threshold that passes was lucky, so each must pass with a margin.
        passes = sums.false + jnp.sqrt(sums.false) + 1 <= self.false_rate * sums.resigned
        fading = jnp.exp(-sums.games * self.play_on / self.memory)
        metrics = {"resignations_tested": sums.tested, "false_resignations": sums.failed}
        return memory.replace(
            level=jnp.full_like(memory.level, (passes * np.arange(len(passes))).max()),
            games=jnp.zeros_like(memory.games),
            resigned=fading * memory.resigned,
            false=fading * memory.false,
        ), metrics | {"resign_threshold": jnp.asarray(THRESHOLDS)[memory.level[0]]}
