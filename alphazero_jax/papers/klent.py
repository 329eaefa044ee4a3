"""KLENT (arXiv:2602.10894): self-play without search, by a value for every move.

    alphazero-jax train --workdir=runs/klent --recipe=klent --game=othello

It plays and learns softmax((Q + b logits) / (a + b)). That is the policy which gains the most Q,
with a reward a for its entropy and a penalty b for its KL divergence from the network's.
"""

import dataclasses
import math
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.games.game import Game, Symmetry
from alphazero_jax.learning.heads import Head, PolicyHead, lambda_return
from alphazero_jax.learning.selfplay import Transition
from alphazero_jax.models.mixer import MixerNet
from alphazero_jax.models.towers import Tower
from alphazero_jax.options import Options
from alphazero_jax.papers.recipe import Recipe, group, with_masks_in_go
from alphazero_jax.search.players import Decision, Player
from alphazero_jax.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Klent(Tower):
    """`mixer` with the output `q` `[B, A]`. Its value is the mean of that under its policy."""

    name = "klent"

    def module_for(self, game: Game) -> nn.Module:
        return _KlentNet(self.blocks, self.channels, game)


class _KlentNet(MixerNet):
    @nn.compact
    def __call__(self, planes: Array, scalars: Array | None = None) -> tuple[Any, ...]:
        board = planes.shape[1], planes.shape[2]
        trunk = self.tower(self.embedded(planes, scalars), board)
        logits, common, outputs = self.predicted(trunk, board)
        # What all moves share is learned once, and not for each of them.
        q = common + self.per_move(nn.relu(trunk), board, "q_") / 4
        value = jnp.clip((nn.softmax(logits) * q).sum(axis=-1), -1, 1)
        return logits, value, outputs | {"q": q}


@dataclasses.dataclass(frozen=True, kw_only=True)
class KlentPlayer(Player):
    entropy: float = setting(0.03, "The reward for the policy's entropy.", low=0)
    kl: float = setting(0.1, "The penalty for leaving the network's policy.", low=1e-6)
    samples: bool = True
    needs = ("policy",)

    def decide(self, key: Array, states: pgx.State, *_: Any, **__: Any) -> Decision:
        found = self.own_evaluator()(self.params, key, states)
        q = found.outputs["q"]
        logits = (q + self.kl * found.logits) / (self.entropy + self.kl)
        logits = jnp.where(states.legal_action_mask, logits, -jnp.inf)
        move = jax.random.categorical(key, logits) if self.samples else logits.argmax(axis=-1)
        policy = nn.softmax(logits)
        return Decision(move, policy, (policy * q).sum(axis=-1), outputs=found.outputs)

    def without_noise(self) -> Self:
        return self.replace(samples=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ActionValueHead(Head):
    """Learns the played move's Q from the lambda-return of the player's later values."""

    name: str = "q"
    weight: float = setting(1.0, "Weight of the squared error of the played move's Q.", low=0)
    td_lambda: float = setting(math.exp(-1 / 8), "That return's lambda.", low=0, high=1)

    def record(self, game: Game, transitions: Transition) -> Any:
        return {name: getattr(transitions, name) for name in ("move", "reward", "value")}

    def returns(self, records: Any, discounts: Array) -> Array:
        return lambda_return(records["reward"], discounts, records["value"], self.td_lambda)

    def target(self, game: Game, records: Any, returns: Any, finished: Array) -> tuple[Any, Array]:
        return (records["move"], returns), jnp.ones_like(finished)

    def turn(self, target: Any, symmetry: Symmetry) -> Any:
        return symmetry.turn_moves(target[0]), target[1]

    def loss(self, game: Game, prediction: Array, target: Any) -> Array:
        moves, returns = target
        return jnp.square(prediction[jnp.arange(len(moves)), moves] - returns)


def build_parts(options: Options) -> tuple[Player, tuple[Head, ...]]:
    options.explain(["search."], "is for a search, and klent has none")
    policy = options.build(PolicyHead, "replay.", {"weight": "loss.policy"}, skip=["legal_only"])
    q = options.build(ActionValueHead, "replay.", {"weight": "loss.q"})
    return options.build(KlentPlayer, "klent."), (policy, q)


RECIPE = Recipe(
    {
        "minutes": 10,
        **group("network", architecture="klent", blocks=4, channels=32),
        **group("selfplay", games=128, moves=64),
        **group("replay", capacity=16_384, reuse=1, symmetries=True),
        "loss.q": 2.0,
        **group("optimizer", name="muon", batch=128, learning_rate=0.004, final_rate=0.1),
        **group("optimizer", weight_decay=0.02, averaging=0.9),
        "monitor.snapshot_every": 100,
    },
    {
        "smoke": {
            **{"minutes": None, "iterations": 20},
            **group("network", blocks=2, channels=16),
            **group("monitor", snapshot_every=5, pairs=16),
        },
        "laptop": {},
        "gpu": {
            **{"minutes": 60, "replay.capacity": 2**20},
            **group("network", blocks=6, channels=128),
            **group("selfplay", games=2048, moves=256),
            **group("optimizer", batch=2048, learning_rate=0.002),
            **group("monitor", checkpoint_seconds=300, snapshot_every=50, pairs=256),
        },
    },
    with_masks_in_go,
)
