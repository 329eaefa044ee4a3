"""The stage of `games_from`: it learns from another run's replay buffer, and plays nothing."""

import dataclasses
import functools
import re
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax import runtime
from alphazero_jax.errors import UserError
from alphazero_jax.learning.heads import lambda_return
from alphazero_jax.learning.replay import Replay, ReplayBuffer
from alphazero_jax.learning.selfplay import SelfPlay
from alphazero_jax.learning.system import LAYOUT, System, TrainState
from alphazero_jax.migrations.runs import stored_arrays
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.storage.workdir import WHOLE, Workdir
from alphazero_jax.training.programs import refreshed, resized
from alphazero_jax.training.self_play import SelfPlayStage
from alphazero_jax.training.stage import Context

_HELD_OUT_EVERY = 8
_EXAMINED = 8000
_EXAMINED_AT_ONCE = 64


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitBuffer(ReplayBuffer):
    """Draws from all the finished games, apart from those of every eighth parallel game."""

    def eligible(self, replay: Replay, selfplay: SelfPlay) -> Array:
        return _finished(replay, held_out=False)


@dataclasses.dataclass
class StoredGamesStage(SelfPlayStage):
    """A system's stage with the replay buffer of the run in `source`, and without self-play."""

    source: str = ""
    plays = False

    def check(self, context: Context) -> None:
        if self.system.selfplay.games < 2 * self.mesh.size:
            raise UserError("games_from needs two parallel games per device; use fewer devices")

    def first_state(self, system: System, context: Context) -> TrainState:
        state = super().first_state(system, context)
        source = Workdir.at(self.source, WHOLE)

        def load(path: Path) -> TrainState:
            named = stored_arrays(path, system, state)
            if named["games-moves"].shape != state.games.moves.shape:
                raise UserError(f"{source} is on a small board; let it train for longer")
            wanted = {n: a for n, a in named.items() if re.match("replay-(?!steps-returns)", n)}
            with checkpoints.reading(path):
                stored: TrainState = refreshed(system, checkpoints.filled(state, wanted, resized))
            return stored

        stored = checkpoints.load_newest(source.checkpoints, load)
        if stored is None or not jnp.any(stored.replay.steps.finished & stored.replay.steps.kept):
            raise UserError(f"{source} has no finished game; let it train for longer")
        return stored

    def snapshot(self, state: TrainState, context: Context, *, will_compile: bool) -> Metrics:
        records = state.replay.steps.records
        if "policy" not in records or not any(map(_has_rewards, records.values())):
            return super().snapshot(state, context, will_compile=will_compile)
        found, errors, count = jax.device_get(_examine(self.system, state)).tolist()
        line = {"move_accuracy": found / count, "value_error": errors / count} if count else {}
        return line | super().snapshot(state, context, will_compile=will_compile)


def _finished(replay: Replay, *, held_out: bool) -> Array:
    """Returns `[G, L]` this device's steps of finished games on one side of the split."""
    count = len(replay.moves)
    games = count * jax.lax.axis_index(runtime.AXIS) + jnp.arange(count)[:, None]
    return replay.steps.kept & replay.steps.finished & ((games % _HELD_OUT_EVERY == 0) == held_out)


def _has_rewards(records: Any) -> bool:
    return isinstance(records, dict) and "reward" in records


@functools.partial(jax.jit, static_argnums=0)
def _examine(system: System, state: TrainState) -> Array:
    """Returns `[3]` sums over a fixed sample of the held-out positions: best moves that the
    network finds, its squared errors in the outcome, and the positions.
    """
    count = runtime.round_up(_EXAMINED // system.devices.size + 1, _EXAMINED_AT_ONCE)
    legal_only = any(getattr(head, "legal_only", False) for head in system.heads)

    def on_device(state: TrainState) -> Any:
        steps = state.replay.steps
        held_out = _finished(state.replay, held_out=True)
        # The value's target may be bootstrapped. Rolled so, each row runs from old to new.
        results = next(each["reward"] for each in steps.records.values() if _has_rewards(each))
        rewards, discounts = (
            jnp.roll(field, -state.replay.moves[0], axis=1) for field in (results, steps.discount)
        )
        outcomes = jnp.roll(jax.vmap(lambda_return)(rewards, discounts), state.replay.moves[0], 1)

        def judge(slots: Array) -> Array:
            examples = system.examples(state.replay, slots)
            found = system.model.apply(system.game, state.params, examples.inputs)
            policy = examples.targets["policy"]
            logits = jnp.where((policy > 0) | (not legal_only), found.logits, -jnp.inf)
            is_right = logits.argmax(axis=-1) == policy.argmax(axis=-1)
            errors = jnp.square(found.value - outcomes.reshape(-1)[slots])
            return jnp.stack([is_right, errors, jnp.ones_like(errors)], axis=-1)

        order = jax.random.uniform(jax.random.key(0), held_out.shape) - held_out
        slots = jnp.resize(jnp.argsort(order.reshape(-1)), (count,))
        judged = jax.lax.map(judge, slots.reshape(-1, _EXAMINED_AT_ONCE)).reshape(count, -1)
        is_new = jnp.arange(count)[:, None] < held_out.sum()
        return jax.lax.psum(judged.sum(axis=0, where=is_new), runtime.AXIS)

    program = runtime.on_each_device(on_device, system.devices, (LAYOUT,), runtime.REPLICATED)
    return jnp.asarray(program(state))
