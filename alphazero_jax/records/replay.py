"""The replay window: the latest moves of every parallel game, in a ring on the device.

The ring is `Steps` of shape `[G, L, ...]`, with move `t` of the run in column `t % L`. It is
sharded by game like self-play, so its layout does not depend on the number of devices. A move is
stored at once, and learns its game's result when that game ends, in whichever iteration.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from alphazero_jax.config.selfplay import ReplayConfig
from alphazero_jax.games.game import Game
from alphazero_jax.networks.pooled import score_unit
from alphazero_jax.networks.signature import Inputs
from alphazero_jax.records import packing
from alphazero_jax.records.examples import Example, Targets

_OWNED = 127
_SOONEST_GUESS = 4  # A target from fewer moves than this is mostly the network's own guess.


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
        chains: as `Inputs.chains`.
        owners: `[P]` int8, the network's guess of the ownership, in 127ths; or None.
        later_owners: likewise, the TD(lambda) mean of later guesses and the final ownership.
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
    chains: Array | None = None
    owners: Array | None = None
    later_owners: Array | None = None


_Future = tuple[Result, Array, Any]
"""A step's `result`, `later_value` and `later_owners`."""


def new_steps(
    game: Game,
    inputs: Inputs,
    policy: Array,
    value: Array,
    discount: Array,
    result: Result,
    owners: Array | None = None,
) -> Steps:
    """Packs one move of a batch of games. `result` is read where the move ended the game."""
    guess = None if owners is None else _in_bytes(_OWNED * owners)
    return Steps(
        *packing.pack_planes(game.traits, inputs.planes),
        inputs.scalars,
        *packing.pack_policy(game.traits, policy),
        search_value=value,
        later_value=value,
        discount=discount.astype(jnp.int8),
        kept=jnp.ones_like(result.known),
        result=result,
        chains=inputs.chains,
        owners=guess,
        later_owners=guess,
    )


def append(
    config: ReplayConfig,
    key: Array,
    ring: Steps,
    played: Array,
    steps: Steps,
    max_moves: int,
    for_score: bool = False,
) -> Steps:
    """Adds `steps` `[G, T, ...]` to a ring after `played` earlier moves, and fills in results.

    No game is longer than `max_moves`, which bounds how far back a result can reach. With
    `for_score`, search values are leads as a share of the board.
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
    result, later_value, later_owners = jax.tree.map(
        lambda old, new: old.at[:, columns].set(new),
        (ring.result, ring.later_value, ring.later_owners),
        jax.vmap(functools.partial(_pass_results_back, config, for_score))(recent),
    )
    return ring.replace(result=result, later_value=later_value, later_owners=later_owners)


def _pass_results_back(config: ReplayConfig, for_score: bool, steps: Steps) -> _Future:
    """Returns what the later moves say of consecutive steps `[T, ...]` of one lane."""

    def earlier(future: _Future, step: Steps) -> tuple[_Future, _Future]:
        after, value_after, owners = future
        sign, is_last = step.discount, step.discount == 0
        turned = jax.tree.map(lambda field: sign * field, after).replace(known=after.known)
        result = jax.tree.map(
            lambda own, later: jnp.where(is_last, own, later), step.result, turned
        )
        final = result.score / len(result.ownership) if for_score else result.outcome
        value_after = jnp.where(is_last, final, sign * value_after)
        value = optax.incremental_update(value_after, step.search_value, config.td_lambda)
        if owners is None:
            return (result, value, None), (result, value, None)
        owners = jnp.where(is_last, _OWNED * result.ownership, sign * owners)
        mixed = optax.incremental_update(owners, step.owners, config.ownership_lambda)
        return (result, value, mixed), (result, value, _in_bytes(owners))

    # Beyond the newest step, its own opinions stand in for those to come.
    newest = jax.tree.map(lambda field: field[-1], steps)
    guesses = newest.search_value, newest.owners
    beyond = jax.tree.map(lambda guess: jnp.float32(guess) * newest.discount, guesses)
    unknown = jax.tree.map(jnp.zeros_like, newest.result)
    return jax.lax.scan(earlier, (unknown, *beyond), steps, reverse=True)[1]


def _in_bytes(values: Array) -> Array:
    return jnp.round(values).astype(jnp.int8)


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
    if ring.owners is not None:
        eligible &= age >= _SOONEST_GUESS
    return jnp.where(eligible.any(), eligible, recent)


def shuffled_slots(key: Array, eligible: Array, count: int) -> Array:
    """Returns `count` slots of the flattened ring. None repeats unless the eligible are too few.

    Each comes from a stretch of its own, so the ring need not be sorted.
    """
    order_key, offset_key, pick_key = jax.random.split(key, 3)
    so_far = jnp.cumsum(eligible.reshape(-1))
    total, stretches = so_far[-1], jax.random.permutation(order_key, count)
    length, longer = jnp.divmod(jnp.maximum(total, count), count)
    ranks = stretches * length + jnp.minimum(stretches, longer)
    ranks += jax.random.randint(pick_key, (count,), 0, length + (stretches < longer))
    ranks += jax.random.randint(offset_key, (), 0, total)
    return jnp.searchsorted(so_far, ranks % total, side="right")


def examples_at(
    config: ReplayConfig,
    game: Game,
    like: Inputs,
    ring: Steps,
    slots: Array,
    for_score: bool = False,
) -> Example:
    """Returns a batch of examples with inputs `like` those.

    An unfinished game teaches the policy, and ownership and score if the ring holds guesses.
    """
    steps = jax.tree.map(lambda field: field[jnp.divmod(slots, field.shape[1])], ring)
    result = steps.result
    known = judged = result.known.astype(jnp.float32)
    value, owners, score = result.outcome, jax.tree.map(jnp.float32, result.ownership), result.score
    if steps.later_owners is not None and steps.scalars is not None:
        owners, judged = steps.later_owners / _OWNED, jnp.ones_like(known)
        score = owners.sum(axis=-1) + steps.scalars[:, 0] * score_unit(owners.shape[-1])
    if for_score:
        score += config.bootstrap * (steps.later_value * owners.shape[-1] - score)
    else:
        value += config.bootstrap * (steps.later_value - value)
    planes = packing.unpack_planes(game.traits, like.planes, steps.planes, steps.counts)
    policy = packing.unpack_policy(game.num_actions, steps.policy, steps.policy_moves)
    return Example(
        inputs=Inputs(planes, steps.scalars, steps.chains),
        targets=Targets(policy, value, owners, score),
        weights=Targets(policy=jnp.ones_like(known), value=known, ownership=judged, score=judged),
    )
