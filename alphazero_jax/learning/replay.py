"""The replay buffer: the latest moves of every parallel game, in a ring on the device.

Move `t` of a run is in column `t % L` of `[G, L, ...]` arrays. Those are sharded by game like
self-play, so their layout does not depend on the number of devices. A move is stored at once, and
learns its game's result when that game ends, in whichever iteration.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from alphazero_jax.config.settings import Settings, setting
from alphazero_jax.learning.examples import StoredTransitions
from alphazero_jax.learning.heads import Head
from alphazero_jax.learning.selfplay import SelfPlay


class Replay(struct.PyTreeNode):
    """The contents of a replay buffer.

    It has `[G, L]` steps, and `[G]` the moves that each parallel game has played, which are equal.
    """

    steps: StoredTransitions
    moves: Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplayBuffer(Settings):
    """Which positions are trained on, and how often. None younger than `least_age` moves is."""

    capacity: int = setting(50_000, "Most positions kept; never less than one iteration's.", low=0)
    games: int = setting(0, "Draw from this many recent games, in place of a window.", low=0)
    window: int | None = setting(
        None, "Newest positions drawn from; at least one iteration's.", low=0, needs="games=0"
    )
    window_growth: float = setting(
        0.0, "Share of all positions so far that is added to that.", low=0, high=1, needs="games=0"
    )
    finished_only: bool = setting(False, "Draw no position whose game is still going on.")
    reuse: float = setting(4.0, "Examples drawn per position searched.", low=0.01, high=1000)
    symmetries: bool = setting(False, "Draw each example under a random symmetry of the board.")
    decided_share: float = setting(1.0, "Share of decided positions kept.", low=0, high=1)
    decided_value: float = setting(
        0.95,
        "A position is decided when its search value is beyond this.",
        low=0,
        high=1,
        needs="decided_share<1",
    )
    reanalysis: float = setting(
        0.0, "Share of the searches that renew a stored position's targets.", low=0, high=0.99
    )
    least_age: int = 0

    def length(self, selfplay: SelfPlay) -> int:
        """Returns the moves that it holds of each parallel game."""
        return max(selfplay.moves, self.capacity // selfplay.games)

    def rounds(self, selfplay: SelfPlay) -> int:
        """Returns the stored positions per parallel game that an iteration searches again."""
        wanted = selfplay.moves * self.reanalysis / (1 - self.reanalysis)
        return max(round(wanted), int(wanted > 0))

    def init(self, like: StoredTransitions, selfplay: SelfPlay) -> Replay:
        """Returns an empty buffer for steps with the shapes of `like` `[1, 1, ...]`."""
        shape = selfplay.games, self.length(selfplay)
        steps = jax.tree.map(lambda x: jnp.zeros(shape + x.shape[2:], x.dtype), like)
        return Replay(steps, jnp.zeros(selfplay.games, jnp.int32))

    def keeps(self, key: Array, values: Array) -> Array:
        """Returns which positions may be drawn later, from their search values."""
        is_lucky = jax.random.bernoulli(key, self.decided_share, values.shape)
        return (jnp.abs(values) <= self.decided_value) | is_lucky

    def add(
        self, replay: Replay, steps: StoredTransitions, heads: Sequence[Head], max_moves: int
    ) -> Replay:
        """Adds `[G, T]` steps. No game is longer than `max_moves`, so no result reaches further."""
        old = replay.steps
        moves = steps.kept.shape[1]
        new = _put(old.replace(returns=None, finished=None), steps, replay.moves[0])
        new = new.replace(returns=old.returns, finished=old.finished)
        added = Replay(new, replay.moves + moves)
        return self.refresh(added, heads, moves + max_moves)

    def refresh(self, replay: Replay, heads: Sequence[Head], reach: int) -> Replay:
        """Works out the returns of the newest `reach` moves again."""
        steps = replay.steps
        length = replay.steps.kept.shape[1]
        first = replay.moves[0] - min(reach, length)
        columns = (first + jnp.arange(min(reach, length))) % length
        new = jax.tree.map(lambda field: field[:, columns], steps).with_returns(heads)
        returns = _put(steps.returns, new.returns, first)
        finished = _put(steps.finished, new.finished, first)
        return replay.replace(steps=steps.replace(returns=returns, finished=finished))

    def eligible(self, replay: Replay, selfplay: SelfPlay) -> Array:
        """Returns `[G, L]`: the steps on this device that training may draw. There are some."""
        steps = replay.steps
        played = replay.moves[0]
        length = replay.steps.kept.shape[1]
        age = (played - 1 - jnp.arange(length)) % length  # Also the column of each age.
        if self.games:
            games_back = jnp.cumsum(steps.discount[:, age] == 0, axis=1)[:, age]
            recent = (games_back <= -(-self.games // selfplay.games)) & (age < played)
        else:
            window = self.capacity if self.window is None else self.window
            wanted = window / selfplay.games + self.window_growth * played
            recent = age < jnp.clip(jnp.int32(wanted), selfplay.moves, played)
        eligible = recent & steps.kept & (steps.finished | (not self.finished_only))
        eligible &= age >= self.least_age
        return jnp.where(eligible.any(), eligible, recent)

    def sample(self, replay: Replay, key: Array, count: int, selfplay: SelfPlay) -> Array:
        """Returns `count` slots for `take`. None repeats unless the eligible are too few.

        Each comes from a stretch of its own, so the buffer need not be sorted.
        """
        order_key, offset_key, pick_key = jax.random.split(key, 3)
        so_far = jnp.cumsum(self.eligible(replay, selfplay).reshape(-1))
        total = so_far[-1]
        stretches = jax.random.permutation(order_key, count)
        length, longer = jnp.divmod(jnp.maximum(total, count), count)
        ranks = stretches * length + jnp.minimum(stretches, longer)
        ranks += jax.random.randint(pick_key, (count,), 0, length + (stretches < longer))
        ranks += jax.random.randint(offset_key, (), 0, total)
        return jnp.searchsorted(so_far, ranks % total, side="right")

    def take(self, replay: Replay, slots: Array) -> StoredTransitions:
        return jax.tree.map(lambda field: field[jnp.divmod(slots, field.shape[1])], replay.steps)

    def renewed(self, replay: Replay, slots: Array, records: Any, heads: Sequence[Head]) -> Replay:
        """Replaces the `records` at `slots`. The returns of earlier moves follow them."""
        places = jnp.divmod(slots, replay.steps.kept.shape[1])
        merged = jax.tree.map(
            lambda old, new: old.at[places].set(new), replay.steps.records, records
        )
        replay = replay.replace(steps=replay.steps.replace(records=merged))
        return self.refresh(replay, heads, replay.steps.kept.shape[1])


def _put(ring: Any, rows: Any, first: Array) -> Any:
    def put(old: Array, new: Array) -> Array:
        return old.at[:, (first + jnp.arange(new.shape[1])) % old.shape[1]].set(new)

    return jax.tree.map(put, ring, rows)
