"""AlphaZero (Silver et al., 2018): AlphaGo Zero without its gate, symmetries or resignation.

    alphazero-jax train --workdir=runs/chess --recipe=alphazero --game=chess

The `paper` scale is the paper's run. `docs/fidelity.md` says where the smaller ones depart from it.
"""

import dataclasses

import alphazero_jax as az
from alphazero_jax.config.settings import replaced
from alphazero_jax.papers import alphago_zero

# The paper scales its noise inversely with the legal moves: about 10 over their usual number.
_ALPHAS = {"chess": 0.3, "shogi": 0.15, "hex": 0.1}
_ALPHA_FOR_FEW_MOVES = 1.0


def recipe(game: az.Game, scale: az.Scale, flags: az.Flags) -> az.Method:
    """Returns AlphaZero."""
    alpha = _ALPHAS.get(game.source, _ALPHA_FOR_FEW_MOVES)
    # Thirty sampled moves would leave nearly all of a Connect Four game to chance.
    sampled_moves = 10 if game.source == "connect_four" else 30
    if game.is_go:
        game = go = alphago_zero.go_at(game, scale, flags)
        alpha = alphago_zero.noise_in_go(go)
        sampled_moves = alphago_zero.sampled_moves_in_go(go)
    plays_go = game.is_go and "records" not in flags
    # The paper counts an unvisited move as a loss. Under a flat prior, a search of 100 simulations
    # then tries one or two moves, and teaches the network nothing but its own prior.
    unvisited = scale.pick("parent", paper=None)
    rule = az.Puct(
        paper="alphazero", unvisited=unvisited, dirichlet_fraction=0.25, dirichlet_alpha=alpha
    )
    simulations = scale.pick(smoke=8, laptop=32, gpu=128, paper=800)
    sgd = az.Scheduled(
        name="sgd",
        momentum=0.9,
        learning_rate=scale.pick(0.05, paper=0.02 if plays_go else 0.2),
        drops=scale.pick("4/7,6/7", paper="1/7,3/7,5/7"),
    )
    system = az.System(
        game,
        alphago_zero.network(scale, planes="zero" if game.is_go else "observation"),
        player=az.Search(rule, simulations, temperature=1, temperature_moves=sampled_moves),
        optimizer=az.Optimizer(
            sgd,
            batch=scale.pick(smoke=64, laptop=128, gpu=1024, paper=4096),
            steps=scale.pick(None, paper=100),
            l2=1e-4,
        ),
        buffer=az.ReplayBuffer(
            games=scale.pick(smoke=128, laptop=2000, gpu=25_000, paper=1_000_000),
            capacity=scale.pick(smoke=4096, laptop=60_000, gpu=2_000_000, paper=250_000_000),
            window=0,
            finished_only=True,
            reuse=scale.pick(4, smoke=2, paper=1),
        ),
        selfplay=az.SelfPlay(
            games=scale.pick(smoke=8, laptop=64, gpu=1024, paper=4096),
            moves=scale.pick(32, smoke=64, paper=192),
        ),
        dtype=scale.pick("float32", gpu="auto"),
    )
    snapshot_every = scale.pick(20, smoke=8, paper=100)
    if scale == "laptop" and (plays_go or game.source in ("connect_four", "tic_tac_toe")):
        system = _for_few_games(system, rule)
        snapshot_every = 100
    return az.Method(
        system,
        budget=alphago_zero.budget(scale, iterations_in_the_paper=7000),
        monitor=alphago_zero.monitor(scale, snapshot_every, pairs_in_smoke=4),
    )


def _for_few_games(system: az.System, rule: az.Puct) -> az.System:
    """Returns the system with Muon and a bootstrapped value, for the few games of a laptop.

    The result of a sampled game says little about its positions.
    """
    model = system.model
    rule = replaced(rule, exploration=0.9)
    value = az.ValueHead(bootstrap=0.7, td_lambda=0.7)
    buffer = replaced(system.buffer, games=4000, capacity=130_000)
    if system.game.is_go:
        model = replaced(model, blocks=2, channels=16, mask_eyes=True, pass_after=0.62)
        rule = replaced(rule, exploration=0.6)
        buffer = replaced(buffer, games=1500, capacity=100_000, reuse=2)
    elif system.game.source == "tic_tac_toe":
        rule = replaced(rule, unvisited="win")
        value = replaced(value, td_lambda=0)
    muon = az.Scheduled(name="muon", learning_rate=0.004, final_rate=0.1, weight_decay=0.02)
    return dataclasses.replace(
        system,
        model=model,
        player=system.player.replace(rule=rule),
        heads=[az.PolicyHead(), value],
        optimizer=az.Optimizer(muon, batch=128, averaging=0.97),
        buffer=buffer,
    )
