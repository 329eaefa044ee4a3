"""AlphaGo Zero (Silver et al., 2017). `docs/fidelity.md` sets each line beside the paper.

    alphazero-jax train --workdir=runs/zero --recipe=alphago_zero

The `paper` scale is its 20-block run. The smaller scales change sizes, rates and budgets only.
"""

import dataclasses

import alphazero_jax as az
from alphazero_jax.games.go.game import GoGame, as_go
from alphazero_jax.papers.zero_networks import DualRes


def recipe(game: az.Game, scale: az.Scale, flags: az.Flags) -> az.Method:
    """Returns AlphaGo Zero."""
    if not game.is_go:
        raise az.UserError(f"alphago_zero is for Go, not {game.source}; use --recipe=alphazero")
    game = go_at(game, scale, flags)
    model = network(scale, planes="zero")
    if scale == "paper" and flags.get("network.architecture", "").endswith("_conv"):
        model = dataclasses.replace(model, blocks=11)  # Twelve with the first.
    if scale == "laptop" and not is_on_records(flags):
        # A game teaches one result, so many games count for more than size.
        model = dataclasses.replace(model, channels=16)
    search = az.Search(
        az.Puct(paper="alphago_zero", dirichlet_fraction=0.25, dirichlet_alpha=noise_in_go(game)),
        simulations=scale.pick(smoke=8, laptop=24, gpu=128, paper=1600),
        temperature=1,
        temperature_moves=sampled_moves_in_go(game),
        leaves=scale.pick(1, paper=8),
        reuse_tree=True,
        random_symmetry=True,
    )
    rate = scale.pick(0.02, smoke=0.05, paper=0.01)
    system = az.System(
        game,
        model,
        player=search,
        optimizer=az.Optimizer(
            az.Scheduled(name="sgd", momentum=0.9, learning_rate=rate, drops="4/7,6/7"),
            batch=scale.pick(smoke=128, laptop=64, gpu=1024, paper=2048),
            steps=scale.pick(None, paper=1000),
            l2=1e-4,
        ),
        buffer=az.ReplayBuffer(
            games=scale.pick(smoke=128, laptop=1500, gpu=25_000, paper=500_000),
            capacity=scale.pick(smoke=16_384, laptop=100_000, gpu=2_500_000, paper=150_000_000),
            window=0,
            finished_only=True,
            reuse=scale.pick(4, laptop=3, paper=1),
            symmetries=True,
        ),
        selfplay=az.SelfPlay(  # The paper's iteration has about 25,000 games of 250 moves.
            games=scale.pick(smoke=32, laptop=64, gpu=1024, paper=2048),
            moves=scale.pick(64, laptop=32, paper=3072),
            adjudicator=az.Resignation(memory=scale.pick(400, paper=2500)),
        ),
        dtype=scale.pick("float32", gpu="auto"),
    )
    gate = az.Gate(
        every=scale.pick(4, laptop=16, paper=1),
        pairs=scale.pick(200, smoke=8, laptop=24),
        threshold=0.55,
    )
    return az.Method(
        system,
        callbacks=[gate],
        budget=budget(scale, iterations_in_the_paper=700),
        monitor=monitor(scale, scale.pick(10, smoke=4, laptop=32), pairs_in_smoke=16),
    )


# AlphaZero kept the rest.


def is_on_records(flags: az.Flags) -> bool:
    """Returns whether the run learns from records alone, and so need not shrink for self-play."""
    return "records" in flags and "mix.games" not in flags


def go_at(game: az.Game, scale: az.Scale, flags: az.Flags) -> GoGame:
    """Returns Go on the scale's own board, unless the user has chosen one."""
    go = as_go(game)
    if "game" not in flags:
        small = 9 if is_on_records(flags) else 7
        go = dataclasses.replace(go, size=scale.pick(9, laptop=small, paper=19))
    return dataclasses.replace(go, board=flags.get("board", scale.pick("pgx", laptop="bitset")))


def network(scale: az.Scale, planes: str) -> DualRes:
    """Returns the residual tower with both heads."""
    return DualRes(
        blocks=scale.pick(smoke=1, laptop=3, gpu=9, paper=19),
        channels=scale.pick(smoke=16, laptop=32, gpu=128, paper=256),
        planes=planes,
    )


def noise_in_go(game: GoGame) -> float:
    """Returns Dirichlet's alpha, which follows the board's area from the papers' on 19x19."""
    return round(0.03 * 19**2 / game.size**2, 3)


def sampled_moves_in_go(game: GoGame) -> int:
    """Returns the length of the sampled opening, likewise."""
    return max(round(30 * game.size**2 / 19**2), game.size)


def budget(scale: az.Scale, iterations_in_the_paper: int) -> az.Budget:
    """Returns the length of a run."""
    return scale.pick(
        smoke=az.Budget(iterations=8),
        laptop=az.Budget(minutes=20),
        gpu=az.Budget(minutes=240),
        paper=az.Budget(iterations=iterations_in_the_paper),
    )


def monitor(scale: az.Scale, snapshot_every: int, pairs_in_smoke: int) -> az.Monitor:
    """Returns how a run is saved and rated."""
    return az.Monitor(
        checkpoint_seconds=scale.pick(60, gpu=300, paper=1800),
        snapshot_every=snapshot_every,
        pairs=scale.pick(256, smoke=pairs_in_smoke, laptop=32),
        opening_moves=scale.pick(2, paper=6),
    )
