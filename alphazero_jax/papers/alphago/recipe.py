"""AlphaGo (Silver et al., 2016): people's games, then policy gradient, then a value network.

    alphazero-jax train --workdir=runs/alphago --recipe=alphago --records=games.zip

The `paper` scale is the paper's run, and `docs/fidelity.md` sets each line beside it. The smaller
scales also change the optimiser, and take noise out of REINFORCE.
"""

import dataclasses

import alphazero_jax as az
from alphazero_jax.games.go.game import GoGame, as_go
from alphazero_jax.papers.alphago.networks import AlphaGo
from alphazero_jax.papers.alphago.reinforce import Reinforce
from alphazero_jax.papers.alphago.value import Value
from alphazero_jax.papers.alphago.value_games import ValueGames

_SGD = az.Scheduled(name="sgd", momentum=0, learning_rate=0.003)
# Plain SGD would learn next to nothing in a short run.
_MUON = az.Scheduled(
    name="muon", momentum=0, learning_rate=0.003, final_rate=0.05, weight_decay=0.05
)


def recipe(game: az.Game, scale: az.Scale, flags: az.Flags) -> az.Method:
    """Returns AlphaGo's five stages."""
    if not game.is_go:
        raise az.UserError(f"alphago is for Go, not {game.source}; try --recipe=alphazero")
    if flags.given.get("network.planes", "alphago") != "alphago":
        raise az.UserError("alphago needs its own planes; leave network.planes out")
    if scale == "paper" and "game" not in flags:
        game = az.make_game("go_19x19")
    model = AlphaGo(
        blocks=scale.pick(11, smoke=1, laptop=4),
        channels=scale.pick(smoke=16, laptop=32, gpu=128, paper=192),
        planes="alphago",
        mask_eyes=True,
        pass_after=2,
    )
    stages = _rollout, _supervised, _reinforce, _value_games, _value
    return az.Method(
        stages=[stage(as_go(game), model, scale) for stage in stages],
        budget=scale.pick(
            smoke=az.Budget(iterations=40),
            laptop=az.Budget(minutes=80),
            gpu=az.Budget(minutes=240),
            paper=az.Budget(),
        ),
        monitor=az.Monitor(
            checkpoint_seconds=scale.pick(60, gpu=300, paper=1800),
            snapshot_every=scale.pick(20, paper=1000),
        ),
    )


class Rollout(az.Supervised):
    """The stage that learns the rollout policy and the tree policy."""

    model: AlphaGo
    name = "rollout"
    makes = ("rollout", "tree")
    starts_afresh = True

    @property
    def trained_model(self) -> az.Model:
        return self.model.linear_policies


class Policy(az.Supervised):
    """The stage in which the policy network learns people's moves."""

    model: AlphaGo
    starts_afresh = True

    @property
    def trained_model(self) -> az.Model:
        return dataclasses.replace(self.model, entries=("supervised",))


def _rollout(game: GoGame, model: AlphaGo, scale: az.Scale) -> Rollout:
    return Rollout(
        game,
        model,
        heads=[az.PolicyHead(name=name) for name in Rollout.makes],
        optimizer=az.Optimizer(az.Scheduled(name="adagrad", learning_rate=0.3), batch=1024),
        games=scale.pick(128, gpu=1024),
        positions=64,
        tested=scale.pick(50_000, smoke=8192),
        share=0.02,
        budget=_in_the_paper(scale, 1000),  # 8 million positions.
    )


def _supervised(game: GoGame, model: AlphaGo, scale: az.Scale) -> Policy:
    # The paper takes 340 million steps, and halves the rate every 80 million.
    rule = scale.pick(_MUON, paper=dataclasses.replace(_SGD, halvings=340 / 80))
    return Policy(
        game,
        model,
        heads=[az.PolicyHead()],
        optimizer=az.Optimizer(rule, batch=scale.pick(128, gpu=512, paper=16)),
        games=scale.pick(smoke=512, laptop=1024, gpu=8192, paper=1000),
        tested=scale.pick(50_000, smoke=4096, paper=1_000_000),
        share=0.1,
        budget=_in_the_paper(scale, 680_000),
    )


def _reinforce(game: GoGame, model: AlphaGo, scale: az.Scale) -> Reinforce:
    as_published = Reinforce(
        game=game,
        model=model,
        optimizer=az.Optimizer(_SGD),
        games=128,
        snapshot_every=500,
        share=0.63,
        budget=_in_the_paper(scale, 10_000),
    )
    if scale == "paper":
        return as_published
    rule = az.Scheduled(name="muon", momentum=0, learning_rate=0.00014, final_rate=0.3)
    return dataclasses.replace(
        as_published,
        optimizer=az.Optimizer(rule, averaging=0.99),
        games=scale.pick(smoke=16, laptop=32, gpu=512),
        snapshot_every=200,
        temperature=0.4,
        draws=64,
        opening_moves=2,
        baseline=scale.pick("rollouts", smoke="none"),
    )


def _value_games(game: GoGame, model: AlphaGo, scale: az.Scale) -> ValueGames:
    # Later positions are nearly all decided, and a short run has no games to spare for them.
    latest_on_19x19 = scale.pick(290, paper=450)
    return ValueGames(
        game=game,
        model=model,
        games=scale.pick(smoke=64, laptop=256, gpu=4096, paper=1024),
        together=scale.pick(32, gpu=512),
        latest_move=round(latest_on_19x19 * game.size**2 / 19**2),
        share=0.2,
        budget=_in_the_paper(scale, 29_297),  # 30 million games.
    )


def _value(game: GoGame, model: AlphaGo, scale: az.Scale) -> Value:
    rule = scale.pick(_MUON, paper=_SGD)
    return Value(
        game=game,
        model=model,
        heads=[az.ValueHead()],
        optimizer=az.Optimizer(rule, batch=scale.pick(128, gpu=512, paper=32)),
        games=scale.pick(smoke=512, laptop=4096, gpu=32_768, paper=4000),
        positions=1,
        tested=scale.pick(8192, paper=50_000),
        rollouts=scale.pick(0, paper=100),
        share=0.05,
        budget=_in_the_paper(scale, 400_000),  # 50 million steps.
    )


def _in_the_paper(scale: az.Scale, iterations: int) -> az.Budget:
    """Returns a stage's own budget. At a smaller scale it has a share of the run's."""
    return az.Budget(iterations=iterations if scale == "paper" else None)
