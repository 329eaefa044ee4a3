"""AlphaGo Zero's resignation, at a threshold that the games which play on keep honest.

Each such game notes, for every threshold, who would have resigned first. A resignation is false
if that player does not go on to lose.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.config.selfplay import ResignConfig

THRESHOLDS = np.arange(-100, -49, dtype=np.float32) / 100
"""No value is below the first, so a run starts there."""


class Verdicts(struct.PyTreeNode):
    """`[..., T]` per threshold: played-on games that would be resigned, and the false ones."""

    resigned: Array
    false: Array


class Watch(struct.PyTreeNode):
    """The games under way.

    Attributes:
        plays_on: `[G]` whether a game never resigns.
        resigners: `[G, T]` who fell below each threshold first: 1 for the first player, -1 for the
            second and 0 for neither.
    """

    plays_on: Array
    resigners: Array

    @classmethod
    def start(cls, config: ResignConfig, key: Array, count: int) -> "Watch":
        plays_on = jax.random.bernoulli(key, config.play_on, (count,))
        return cls(plays_on, jnp.zeros((count, len(THRESHOLDS)), jnp.int8))

    def after(self, hopes: Array, signs: Array) -> "Watch":
        """Notes `[G]` hopes of the movers, whose sign is 1 for the first player."""
        falls = (self.resigners == 0) & (hopes[:, None] < THRESHOLDS)
        return self.replace(resigners=jnp.where(falls, jnp.int8(signs)[:, None], self.resigners))

    def verdicts(self, ended: Array, outcomes: Array) -> Verdicts:
        """Judges the `[G]` games that have just ended, by the first player's outcomes."""
        resigned = (ended & self.plays_on)[:, None] & (self.resigners != 0)
        return Verdicts(resigned, resigned & (self.resigners * outcomes[:, None] >= 0))


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What a run knows of its threshold, on the host.

    Attributes:
        level: the index of the threshold in force.
        resigned, false: `Verdicts`, summed with a weight that fades with age.
        tested, failed: the same over the whole run, each game at the threshold then in force.
    """

    level: int = 0
    resigned: tuple[float, ...] = (0.0,) * len(THRESHOLDS)
    false: tuple[float, ...] = (0.0,) * len(THRESHOLDS)
    tested: int = 0
    failed: int = 0

    @property
    def threshold(self) -> np.float32:
        return np.float32(THRESHOLDS[self.level])

    def after(self, config: ResignConfig, games: int, new: Verdicts) -> "Calibration":
        """Returns the calibration after `games` more, of which about a share played on."""
        fading = np.exp(-games * config.play_on / config.memory)
        resigned = fading * np.array(self.resigned) + new.resigned
        false = fading * np.array(self.false) + new.false
        # The highest threshold that passes was lucky, so each must pass with a margin.
        (passing,) = np.nonzero(false + np.sqrt(false) + 1 <= config.false_rate * resigned)
        return Calibration(
            level=int(passing.max(initial=0)),
            resigned=tuple(resigned.tolist()),
            false=tuple(false.tolist()),
            tested=self.tested + int(new.resigned[self.level]),
            failed=self.failed + int(new.false[self.level]),
        )
