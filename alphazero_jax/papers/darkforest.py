"""Darkforest (Tian and Zhu, 2016): people's next few moves, and a search among the best few.

    alphazero-jax train --workdir=runs/darkforest --recipe=darkfores2 --records=games.zip

`docs/fidelity.md` sets each line beside the paper. This file uses public names alone.
"""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
import pgx
from jax import Array

import alphazero_jax as az

_KEEP_VARIANCE = nn.initializers.he_normal()
_PASS = -1e3  # Below any other move, and finite, so that a softmax needs no mask.
_FINE_TUNING = 5  # Divides the rate.
_NO_MOVE = -1


def darkforest(game: az.Game, scale: az.Scale, flags: az.Flags) -> az.Method:
    """Returns the first variant, which predicts one move from the standard planes."""
    return _method(game, scale, flags, planes="standard", steps=1)


def darkfores1(game: az.Game, scale: az.Scale, flags: az.Flags) -> az.Method:
    """Returns the variant that predicts three moves from the extended planes."""
    return _method(game, scale, flags, planes="extended", steps=3)


def darkfores2(game: az.Game, scale: az.Scale, flags: az.Flags) -> az.Method:
    """Returns `darkfores1` with fine-tuning, which is the paper's last variant."""
    method = darkfores1(game, scale, flags)
    rollout, supervised = method.stages
    assert isinstance(supervised, az.Supervised)
    # Fine-tuning goes on as the supervised stage ended, at a fifth of its rate.
    ended = flags.apply(supervised, "supervised.")
    optimizer = flags.apply(ended.optimizer, "supervised.optimizer.")
    rule: Any = flags.apply(optimizer.transformation, "supervised.optimizer.")
    rate = rule.learning_rate * rule.final_rate / _FINE_TUNING
    fine_tuning = FineTuning(
        ended.game,
        ended.model,
        heads=ended.heads,
        optimizer=dataclasses.replace(
            optimizer, transformation=dataclasses.replace(rule, learning_rate=rate)
        ),
        games=ended.games,
        positions=ended.positions,
        tested=ended.tested,
        share=0.15,
        budget=az.Budget(iterations=scale.pick(None, paper=3125)),
    )
    stages = rollout, dataclasses.replace(supervised, share=0.8), fine_tuning
    return dataclasses.replace(method, stages=stages)


def player(network: az.Network, search: str = "puct") -> az.Search:
    """Returns the paper's later search, or with `search=uct` its first."""
    if search not in ("uct", "puct"):
        raise az.UserError(f"unknown search {search!r}; choose from uct, puct")
    later = az.Search(SmoothedPuct(), extensions=[FewMoves()], leaves=4, reuse_tree=True)
    if search == "puct":
        return later
    rule = NoisyUct(exploration=0.4, noise=0.05)
    return later.replace(rule=rule, extensions=[FewMoves(top=3, hurried=0)], virtual_loss=0)


def _method(game: az.Game, scale: az.Scale, flags: az.Flags, planes: str, steps: int) -> az.Method:
    if not game.is_go:
        raise az.UserError(f"darkforest is for Go, not {game.source}; try --recipe=alphazero")
    if scale == "paper" and "game" not in flags:
        game = az.make_game("go_19x19")
    model = Darkforest(
        stem_channels=scale.pick(None, paper=92),
        blocks=scale.pick(10, smoke=2, laptop=6),
        channels=scale.pick(smoke=16, laptop=32, gpu=192, paper=384),
        planes=planes,
        steps=flags.get("network.steps", steps),
        mask_eyes=True,
        pass_after=2,
    )
    rollout = DefaultPolicy(
        game,
        model,
        heads=[az.PolicyHead(name="rollout")],
        optimizer=az.Optimizer(az.Scheduled(name="adagrad", learning_rate=0.3), batch=1024),
        games=scale.pick(128, gpu=1024),
        positions=64,
        tested=scale.pick(50_000, smoke=8192),
        share=0.05,
        budget=az.Budget(iterations=scale.pick(None, paper=1000)),  # 8 million positions.
    )
    heads: list[az.Head] = [az.PolicyHead()]
    if model.steps > 1:
        heads.append(LaterMovesHead(moves=model.steps - 1))
    rule = az.Scheduled(name="sgd", momentum=0, learning_rate=0.05)
    if scale != "paper":  # Plain SGD would learn next to nothing in a short run.
        rule = dataclasses.replace(
            rule, name="muon", learning_rate=0.003, final_rate=0.05, weight_decay=0.05
        )
    supervised = az.Supervised(
        game,
        model,
        heads=heads,
        optimizer=az.Optimizer(rule, batch=scale.pick(128, gpu=512, paper=256)),
        games=scale.pick(1024, smoke=512, gpu=4096),
        tested=scale.pick(50_000, smoke=4096),
        share=0.95,
        budget=az.Budget(iterations=scale.pick(None, paper=15_625)),  # 500,000 steps.
    )
    return az.Method(
        stages=[rollout, supervised],
        budget=scale.pick(
            smoke=az.Budget(iterations=40),
            laptop=az.Budget(minutes=10),
            gpu=az.Budget(minutes=120),
            paper=az.Budget(),
        ),
        monitor=az.Monitor(
            checkpoint_seconds=scale.pick(60, gpu=300, paper=1800),
            snapshot_every=scale.pick(20, paper=1000),
        ),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Darkforest(az.Tower):
    """The model. Its default policy is a collection, `rollout`, beside the Flax variables."""

    name = "darkforest"
    plays_any_size = True
    policy_has_value = False
    needs_its_recipe = True
    stem_channels: int | None = az.setting(
        None, "Channels of the first convolution; by default as all.", low=1, high=4096
    )
    steps: int = az.setting(1, "k, the moves that it learns to predict.", low=1, high=16)
    square_slots: int = az.setting(69_338, "Rollouts' weights for 3x3 patterns.", low=1, high=2**23)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.komi_input:
            raise az.UserError("komi_input is not for this paper's network; leave it out")

    @property
    def linear_policies(self) -> az.LinearPolicies:
        return az.LinearPolicies.of(rollout={"square": self.square_slots, "captures": 1})

    def rollout_tables(self, params: Any) -> Any:
        return dict(params["rollout"])

    def module_for(self, game: az.Game) -> nn.Module:
        stem = self.stem_channels or self.channels
        return NextMoves(stem, self.blocks, self.channels, self.steps)

    def param_shapes(self, game: az.Game) -> Any:
        linear = jax.eval_shape(lambda: self.linear_policies.init(game, jax.random.key(0)))
        return super().param_shapes(game) | linear["params"]

    def part_of(self, path: tuple[str, ...]) -> str:
        return "rollout" if path[0] == "rollout" else "policy"

    def lack_of(self, part: str) -> str:
        own = {
            "policy": "supervised policy; train --stage=supervised makes one",
            "rollout": "rollout policy; train --stage=rollout makes one",
            "value": "value head; play it as darkforest or policy",
        }
        return own.get(part) or super().lack_of(part)


class NextMoves(nn.Module):
    """A 5x5 convolution of `stem` filters, `layers` of 3x3, and a softmax for each of `steps`.

    It has no value head, and gives 0.
    """

    stem: int
    layers: int
    channels: int
    steps: int

    @nn.compact
    def __call__(self, features: Array, training: bool, axis_name: str | None) -> tuple[Any, ...]:
        for side, filters in ((5, self.stem), *[(3, self.channels)] * self.layers):
            features = nn.relu(az.Conv(filters, _KEEP_VARIANCE, side=side)(features))
            features = nn.BatchNorm(not training, momentum=0.9, axis_name=axis_name)(features)
        points = az.Conv(self.steps)(features).reshape(len(features), -1, self.steps).swapaxes(1, 2)
        logits = jnp.pad(points, ((0, 0), (0, 0), (0, 1)), constant_values=_PASS)
        return logits[:, 0], jnp.zeros(len(logits)), {"later": logits[:, 1:]} if training else {}


class DefaultPolicy(az.Supervised):
    """The stage that learns the patterns of the rollouts."""

    model: Darkforest
    name = "rollout"
    makes = ("rollout",)
    starts_afresh = True

    @property
    def trained_model(self) -> az.Model:
        return self.model.linear_policies

    def params(self, state: Any) -> Any:
        return state.playing["params"]


class FineTuning(az.Supervised):
    """The stage that goes on from the supervised one."""

    name = "fine_tune"
    needs = ("policy",)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LaterMovesHead(az.Head):
    """Learns the `moves` that follow the played one. The k-th in all has the weight 1 / k.

    A pass has no weight, and nor has anything from the end of a game or a move out of turn on.
    """

    name: str = "later"
    moves: int = 2

    def record(self, game: az.Game, transitions: az.Transition) -> Array:
        return jnp.int16(transitions.move)

    def returns(self, records: Any, discounts: Array) -> Array:
        times = jnp.arange(len(records))[:, None] + jnp.arange(self.moves)
        alternates = jnp.cumprod(discounts[times] == -1, axis=1) & (times + 1 < len(records))
        return jnp.where(alternates, records[times + 1], _NO_MOVE)

    def target(
        self, game: az.Game, records: Any, returns: Any, finished: Array
    ) -> tuple[Any, Array]:
        return jnp.where(returns == _NO_MOVE, game.num_actions - 1, jnp.int32(returns)), finished

    def turn(self, target: Array, symmetry: az.Symmetry) -> Array:
        return symmetry.turn_moves(target)

    def loss(self, game: az.Game, prediction: Array, target: Array) -> Array:
        losses = optax.softmax_cross_entropy_with_integer_labels(prediction, target)
        weights = (target < game.num_actions - 1) / jnp.arange(2, target.shape[1] + 2)
        return (weights * losses).sum(axis=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FewMoves(az.Extension):
    """Gives a search the evaluator `BestFew`. The defaults are those of the later search."""

    top: int = az.setting(7, "Most moves of the network's that a node admits.", low=1, high=362)
    cumulative: float = az.setting(
        1.0, "Admit no more once their probabilities add up to this.", low=0.001, high=1
    )
    hurried: float = az.setting(0.05, "Share of simulations without the network.", low=0, high=0.99)

    def check(self, search: az.Search) -> None:
        if self.hurried and search.tree_loop != az.LinearLoop():
            raise az.UserError("hurried simulations need our own loop; set loop=linear")

    def needs(self, search: az.Search, parts: tuple[str, ...]) -> tuple[str, ...]:
        return "policy", "rollout"

    def root_evaluator(self, search: az.Search, evaluator: Any) -> Any:
        return BestFew(evaluator, self.top, self.cumulative)

    def evaluator(self, search: az.Search, evaluator: Any) -> Any:
        return BestFew(evaluator, self.top, self.cumulative, self.hurried)


@dataclasses.dataclass(frozen=True)
class BestFew:
    """An evaluator that admits the network's best moves alone, and values by one rollout.

    Attributes:
        network: a `NetworkEvaluator` with a rollout policy.
        top: the most moves admitted.
        cumulative: no more are admitted once their probabilities add up to this.
        hurried: the share of the positions that only get their rollout, and no node.
    """

    network: Any
    top: int
    cumulative: float
    hurried: float = 0.0

    def __call__(self, params: Any, key: Array, states: pgx.State) -> az.Evaluation:
        rollout_key, key = jax.random.split(key)
        tables = self.network.config.rollout_tables(params)
        result = az.rollout_results(self.network.game, tables, rollout_key, states)
        if not self.hurried:
            return az.Evaluation(self._admitted(self.network(params, key, states).logits), result)
        # The whole part of the share is left out of the network's batch. The fraction is drawn.
        count = len(result)
        order_key, share_key, key = jax.random.split(key, 3)
        order = jax.random.permutation(order_key, count)
        share = self.hurried * count
        asked = order[int(share) :]
        logits = self.network(params, key, jax.tree.map(lambda field: field[asked], states)).logits
        logits = jnp.zeros(states.legal_action_mask.shape).at[asked].set(self._admitted(logits))
        hurried = jnp.floor(share + jax.random.uniform(share_key))
        return az.Evaluation(logits, result, expands=jnp.argsort(order) >= hurried)

    def _admitted(self, logits: Array) -> Array:
        best, moves = jax.lax.top_k(logits, min(self.top, logits.shape[1]))
        if self.cumulative < 1:
            shares = jnp.exp(best - jax.nn.logsumexp(logits, axis=1, keepdims=True))
            best = jnp.where(shares.cumsum(axis=1) - shares < self.cumulative, best, -jnp.inf)
        return jnp.full_like(logits, -jnp.inf).at[jnp.arange(len(best))[:, None], moves].set(best)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SmoothedPuct(az.Rule, az.Settings):
    """The later search: (wins + 1/2) / (N + 1) + c P sqrt(N(s) + 1) / (N + 1)."""

    exploration: float = az.setting(5.0, "The constant c.", low=0)
    noise: float = az.setting(
        0.0, "Sigma: win rates get noise of up to twice this.", low=0, high=0.5
    )

    def scores(self, node: az.Node) -> Array:
        wins = node.visits * (node.q + 1) / 2
        bonus = self.exploration * node.prior * jnp.sqrt(node.visits.sum() + 1)
        return (wins + 0.5 + bonus) / (node.visits + 1)

    def select(self, node: az.Node) -> Array:
        noise = self.noise and jax.random.uniform(node.key, node.q.shape, maxval=2 * self.noise)
        return node.best(self.scores(node) + noise)


class NoisyUct(SmoothedPuct):
    """The first search: UCT with no prior, in which only the noise parts the simulations."""

    def scores(self, node: az.Node) -> Array:
        bonus = self.exploration * az.uct_bonus(node)
        scores = (node.q + 1) / 2 + bonus
        # Untried moves come first, and in the network's order unless the noise parts them.
        return jnp.where(node.visits > 0, scores, 2 + bonus.max())
