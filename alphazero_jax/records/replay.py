"""The replay window: the latest moves of every parallel game, in a ring on the device.

The ring is `Steps` of shape `[G, L, ...]`, with move `t` of the run in column `t % L`. It is
sharded by game like self-play, so its layout does not depend on the number of devices. A move is
stored at once, and learns its game's result when that game ends, in whichever iteration.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from alphazero_jax.config import ReplayConfig
from alphazero_jax.networks.signature import Inputs
from alphazero_jax.records.examples import Example, Targets


class Result(struct.PyTreeNode):
    """How a game ended, from the point of view of one step's mover.

    Attributes:
        known: whether it has ended. If not, the other fields mean nothing.
        outcome: 1, 0 or -1.
        ownership: `[P]` int8, 1 on the mover's area.
        score: the mover's lead, komi included.
    """

    known: Array
    outcome: Array
    ownership: Array
    score: Array


class Steps(struct.PyTreeNode):
    """Moves of self-play, each from its mover's point of view.

    Attributes:
        planes: `[H, W, ceil(C / 8)]` uint8, the input planes packed into bits.
        scalars: `[S]` the other inputs, if any.
        policy: `[A]` float16, the search's policy.
        search_value: the search's value.
        later_value: the TD(lambda) mean of this and later search values and the outcome.
        discount: -1 if the turn passed to the opponent, 1 if not, and 0 if the game ended.
        kept: whether training may draw this step.
        result: the end of the game.
    """

    planes: Array
    scalars: Array | None
    policy: Array
    search_value: Array
    later_value: Array
    discount: Array
    kept: Array
    result: Result


def new_steps(
    inputs: Inputs, policy: Array, value: Array, discount: Array, result: Result
) -> Steps:
    """Packs one move of a batch of games. `result` is read where the move ended the game."""
    return Steps(
        planes=jnp.packbits(inputs.planes, axis=-1),
        scalars=inputs.scalars,
        policy=policy.astype(jnp.float16),
        search_value=value,
        later_value=value,
        discount=discount.astype(jnp.int8),
        kept=jnp.ones_like(result.known),
        result=result,
    )


def append(
    config: ReplayConfig, key: Array, ring: Steps, played: Array, steps: Steps, max_moves: int
) -> Steps:
    """Adds `steps` `[G, T, ...]` to a ring after `played` earlier moves, and fills in results.

    No game is longer than `max_moves`, which bounds how far back a result can reach.
    """
    length, moves = ring.kept.shape[1], steps.kept.shape[1]
    undecided = jnp.abs(steps.search_value) <= config.decided_value
    lucky = jax.random.bernoulli(key, config.decided_share, undecided.shape)
    steps = steps.replace(kept=undecided | lucky)
    columns = (played + jnp.arange(moves)) % length
    ring = jax.tree.map(lambda old, new: old.at[:, columns].set(new), ring, steps)

    reach = min(length, moves + max_moves)
    columns = (played + moves - reach + jnp.arange(reach)) % length
    recent = jax.tree.map(lambda field: field[:, columns], ring)
    filled = jax.vmap(lambda lane: _pass_results_back(lane, config.td_lambda))(recent)
    result, later_value = jax.tree.map(
        lambda old, new: old.at[:, columns].set(new), (ring.result, ring.later_value), filled
    )
    return ring.replace(result=result, later_value=later_value)


def _pass_results_back(steps: Steps, td_lambda: float) -> tuple[Result, Array]:
    """Returns the result and the TD(lambda) value of consecutive steps `[T, ...]` of one lane."""
    Future = tuple[Result, Array]

    def earlier(future: Future, step: Steps) -> tuple[Future, Future]:
        after, value_after = future
        sign, is_last = step.discount, step.discount == 0
        turned = Result(
            after.known, sign * after.outcome, sign * after.ownership, sign * after.score
        )
        result = jax.tree.map(
            lambda own, later: jnp.where(is_last, own, later), step.result, turned
        )
        value_after = jnp.where(is_last, result.outcome, sign * value_after)
        current = result, (1 - td_lambda) * step.search_value + td_lambda * value_after
        return current, current

    unknown = jax.tree.map(
        lambda field: jnp.zeros_like(field[0]), (steps.result, steps.later_value)
    )
    return jax.lax.scan(earlier, unknown, steps, reverse=True)[1]


def window_length(config: ReplayConfig, played: Array, games: int, moves: int) -> Array:
    """Returns how many of each game's newest moves are in the window, if the ring holds them.

    Args:
        config: the window's settings.
        played: moves so far in each parallel game.
        games: parallel games on all devices.
        moves: moves per iteration.
    """
    wanted = config.window / games + config.window_growth * played
    return jnp.clip(wanted.astype(jnp.int32), moves, played)


def shuffled_slots(key: Array, ring: Steps, played: Array, window: Array, count: int) -> Array:
    """Returns `count` slots of the flattened ring. None repeats until the window is used up."""
    games, length = ring.kept.shape
    age = (played - 1 - jnp.arange(length)) % length
    in_window = jnp.broadcast_to(age < window, (games, length))
    eligible = in_window & ring.kept
    eligible = jnp.where(eligible.any(), eligible, in_window).reshape(-1)
    ranks = jnp.where(eligible, jax.random.bits(key, eligible.shape) >> 1, jnp.uint32(1 << 31))
    return jnp.argsort(ranks)[jnp.arange(count) % eligible.sum()]


def examples_at(config: ReplayConfig, ring: Steps, slots: Array, planes: int) -> Example:
    """Returns a batch of examples with that many `planes`. Unfinished games teach only policy."""
    steps = jax.tree.map(lambda field: field[jnp.divmod(slots, field.shape[1])], ring)
    result = steps.result
    known = result.known.astype(jnp.float32)
    return Example(
        inputs=Inputs(jnp.unpackbits(steps.planes, axis=-1, count=planes) != 0, steps.scalars),
        targets=Targets(
            policy=steps.policy.astype(jnp.float32),
            value=result.outcome + config.bootstrap * (steps.later_value - result.outcome),
            ownership=result.ownership.astype(jnp.float32),
            score=result.score,
        ),
        weights=Targets(policy=jnp.ones_like(known), value=known, ownership=known, score=known),
    )
