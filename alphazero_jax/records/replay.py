"""The replay window: the latest moves of every parallel game, in a ring on the device.

The ring is `Steps` of shape `[G, L, ...]`, with move `t` of the run in column `t % L`. It is
sharded by game like self-play, so its layout does not depend on the number of devices. A move is
stored at once, and learns its game's result when that game ends, in whichever iteration.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from alphazero_jax.config.selfplay import ReplayConfig
from alphazero_jax.games.game import Game
from alphazero_jax.networks.signature import Inputs
from alphazero_jax.records import packing
from alphazero_jax.records.examples import Example, Targets


class Result(struct.PyTreeNode):
    """How a game ended, from the point of view of one step's mover.

    Attributes:
        known: whether it has ended. If not, the other fields mean nothing.
        outcome: 1, 0 or -1.
        ownership: `[P]` int8, 1 on the mover's area; None if the network has no such head.
        score: the mover's lead, komi included; likewise.
    """

    known: Array
    outcome: Array
    ownership: Array | None
    score: Array | None


class Steps(struct.PyTreeNode):
    """Moves of self-play, each from its mover's point of view.

    Attributes:
        planes, counts: the input planes, as `packing.pack_planes` has them.
        scalars: `[S]` the other inputs, if any.
        policy, policy_moves: the search's policy, as `packing.pack_policy` has it.
        search_value: the search's value.
        later_value: the TD(lambda) mean of this and later search values and the outcome.
        discount: -1 if the turn passed to the opponent, 1 if not, and 0 if the game ended.
        kept: whether training may draw this step.
        result: the end of the game.
    """

    planes: Array
    counts: Array | None
    scalars: Array | None
    policy: Array
    policy_moves: Array | None
    search_value: Array
    later_value: Array
    discount: Array
    kept: Array
    result: Result


def new_steps(
    game: Game, inputs: Inputs, policy: Array, value: Array, discount: Array, result: Result
) -> Steps:
    """Packs one move of a batch of games. `result` is read where the move ended the game."""
    return Steps(
        *packing.pack_planes(game.traits, inputs.planes),
        inputs.scalars,
        *packing.pack_policy(game.traits, policy),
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
        turned = jax.tree.map(lambda field: sign * field, after).replace(known=after.known)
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


def window(config: ReplayConfig, ring: Steps, played: Array, games: int, moves: int) -> Array:
    """Returns `[G, L]`: the steps of this device's ring that training may draw. There are some.

    Args:
        config: the window's settings.
        ring: the steps.
        played: moves so far in each parallel game.
        games: parallel games on all devices.
        moves: moves per iteration.
    """
    length = ring.kept.shape[1]
    age = (played - 1 - jnp.arange(length)) % length  # Also the column of each age.
    if config.games:
        games_back = jnp.cumsum(ring.discount[:, age] == 0, axis=1)[:, age]
        recent = (games_back <= -(-config.games // games)) & (age < played)
    else:
        wanted = config.window / games + config.window_growth * played
        recent = age < jnp.clip(jnp.int32(wanted), moves, played)
    eligible = recent & ring.kept & (ring.result.known | (not config.finished_only))
    return jnp.where(eligible.any(), eligible, recent)


def shuffled_slots(key: Array, eligible: Array, count: int) -> Array:
    """Returns `count` slots of the flattened ring. None repeats until the eligible are used up."""
    eligible = eligible.reshape(-1)
    ranks = jnp.where(eligible, jax.random.bits(key, eligible.shape) >> 1, jnp.uint32(1 << 31))
    return jnp.argsort(ranks)[jnp.arange(count) % eligible.sum()]


def examples_at(
    config: ReplayConfig, game: Game, like: Inputs, ring: Steps, slots: Array
) -> Example:
    """Returns a batch of examples with inputs `like` those. Unfinished games teach only policy."""
    steps = jax.tree.map(lambda field: field[jnp.divmod(slots, field.shape[1])], ring)
    result = steps.result
    known = result.known.astype(jnp.float32)
    planes = packing.unpack_planes(game.traits, like.planes, steps.planes, steps.counts)
    return Example(
        inputs=Inputs(planes, steps.scalars),
        targets=Targets(
            policy=packing.unpack_policy(game.num_actions, steps.policy, steps.policy_moves),
            value=result.outcome + config.bootstrap * (steps.later_value - result.outcome),
            ownership=jax.tree.map(jnp.float32, result.ownership),
            score=result.score,
        ),
        weights=Targets(policy=jnp.ones_like(known), value=known, ownership=known, score=known),
    )
