"""The published values. `docs/fidelity.md` points here."""

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.cli.main import run
from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.networks.network import encode, param_shapes
from alphazero_jax.recipes.configs import make_config
from alphazero_jax.recipes.players import parse_player
from alphazero_jax.search.rules.catalogue import make_rule
from alphazero_jax.training.optimizers import learning_rate
from tests.helpers import batch_of, play, stones


def paper(recipe, **settings):
    return make_config({"recipe": recipe, "scale": "paper", **settings})


def conv(side, inputs, outputs):
    """With batch norm's scale and offset, which take the place of a bias."""
    return side * side * inputs * outputs + 2 * outputs


def dense(inputs, outputs):
    return inputs * outputs + outputs


def tower(planes, convolutions=2 * 19):
    return conv(3, planes, 256) + convolutions * conv(3, 256, 256)


def value_head(points):
    return conv(1, 256, 1) + dense(points, 256) + dense(256, 1)


GO_HEADS = conv(1, 256, 2) + dense(2 * 361, 362) + value_head(361)


def rates_at(config, steps):
    iterations = np.array(steps) // config.steps_per_iteration
    return learning_rate(config.optimizer, np.float32(iterations / config.iterations)).tolist()


@pytest.mark.parametrize(
    ("game", "count"),
    [
        ("go_19x19", tower(17) + GO_HEADS),
        ("chess", tower(119) + conv(3, 256, 256) + dense(9 * 256, 73) + value_head(64)),
        ("shogi", tower(362) + conv(3, 256, 256) + dense(9 * 256, 139) + value_head(81)),
    ],
)
def test_a_dry_run_counts_the_parameters_of_the_papers_layers(game, count, capsys, tmp_path):
    flags = ["--recipe=alphazero", "--scale=paper", f"--game={game}", f"--workdir={tmp_path}/new"]
    assert run(["train", "--dry_run", *flags]) == 0
    printed = capsys.readouterr().out
    assert f"Parameters: {count:,}\n" in printed
    assert "GiB on each of 2, which does not fit" in printed
    assert not list(tmp_path.iterdir())


def test_a_dry_run_counts_flops():
    settings = {"recipe": "alphago_zero", "scale": "smoke", "game": "go_5x5"}
    found = az.dry_run(settings)
    per_point = 9 * 17 * 16 + 2 * 9 * 16 * 16 + 16 * 3
    assert found.flops_per_position == 2 * (25 * per_point + 50 * 26 + 25 * 256 + 256)
    assert found.flops_per_iteration == 32 * 64 * (8 + 1 + 3 * 4) * found.flops_per_position


@pytest.mark.parametrize(
    ("architecture", "towers", "convolutions"),
    [("dual_res", 1, 38), ("sep_res", 2, 38), ("dual_conv", 1, 11), ("sep_conv", 2, 11)],
)
def test_the_four_networks(architecture, towers, convolutions):
    config = paper("alphago_zero", **{"network.architecture": architecture})
    shapes = param_shapes(config.network, az.make_game(config.game))["params"]
    count = sum(leaf.size for leaf in jax.tree.leaves(shapes))
    assert count == towers * tower(17, convolutions) + GO_HEADS


def test_alphago_zeros_values():
    config = paper("alphago_zero")
    search, optimizer = config.search, config.optimizer
    assert (search.paper, search.simulations, search.leaves) == ("alphago_zero", 1600, 8)
    assert (search.dirichlet_fraction, search.dirichlet_alpha) == (0.25, 0.03)
    assert (search.temperature, search.temperature_moves) == (1, 30)
    assert (search.reuse_tree, search.random_symmetry, config.replay.symmetries) == (True,) * 3
    assert (config.loss.policy, config.loss.value, config.loss.l2) == (1, 1, 1e-4)
    assert (optimizer.name, optimizer.momentum, optimizer.batch) == ("sgd", 0.9, 2048)
    assert config.iterations * config.steps_per_iteration == 700_000
    rates = rates_at(config, [399_999, 400_000, 599_999, 600_000])
    assert rates == pytest.approx([1e-2, 1e-3, 1e-3, 1e-4])
    assert config.replay.games == 500_000
    assert config.gate.every * config.steps_per_iteration == 1000
    assert (2 * config.gate.pairs, config.gate.threshold) == (400, 0.55)
    resign = config.resign
    assert (resign.enabled, resign.play_on, resign.false_rate) == (True, 0.1, 0.05)


@pytest.mark.parametrize(
    ("game", "alpha", "rate", "cap"),
    [("go_19x19", 0.03, 0.02, 722), ("chess", 0.3, 0.2, 512), ("shogi", 0.15, 0.2, 512)],
)
def test_alphazeros_values(game, alpha, rate, cap):
    config = paper("alphazero", game=game)
    search = config.search
    assert (search.paper, search.simulations, search.dirichlet_alpha) == ("alphazero", 800, alpha)
    assert (search.dirichlet_fraction, search.temperature_moves) == (0.25, 30)
    assert not any((config.gate.every, search.random_symmetry, config.replay.symmetries))
    assert (config.optimizer.batch, config.replay.games) == (4096, 1_000_000)
    assert config.iterations * config.steps_per_iteration == 700_000
    rates = rates_at(config, [99_999, 100_000, 300_000, 499_999, 500_000])
    assert rates == pytest.approx([rate / 10**drops for drops in (0, 1, 2, 2, 3)])
    assert az.make_game(game).max_moves == cap


@pytest.mark.parametrize("board", ["pgx", "bitset"])
def test_the_17_planes_and_362_moves(board):
    game = az.make_game("go_5x5", board=board)
    states = batch_of(play(game.env, "A1 B2 C3"), play(game.env, "A1 B2"))
    planes = encode(NetworkConfig(planes="zero"), game, states).planes.reshape(2, 25, 17)
    # White is to move in the first: own and opposing stones, newest first.
    for plane, vertices in enumerate(["B2", "A1 C3", "B2", "A1", "", "A1", *[""] * 10]):
        np.testing.assert_array_equal(planes[0, :, plane], stones(5, vertices))
    assert (planes[..., 16] == np.array([[False], [True]])).all()
    assert az.make_game("go_19x19", board=board).num_actions == 362


def test_alphagos_values():
    config = make_config({"recipe": "alphago", "scale": "paper"})

    def steps(stage):
        return stage.iterations * stage.games * stage.positions // stage.optimizer.batch

    supervised, reinforce, games = config.supervised, config.reinforce, config.value_games
    assert (steps(supervised), supervised.optimizer.batch) == (340e6, 16)
    assert (supervised.optimizer.name, supervised.optimizer.momentum) == ("sgd", 0)
    rates = [learning_rate(supervised.optimizer, step / 340) for step in (79, 81, 339)]
    assert rates == pytest.approx([0.003, 0.0015, 0.003 / 16])
    assert (reinforce.iterations, reinforce.games, reinforce.snapshot_every) == (10_000, 128, 500)
    assert (round(games.iterations * games.games, -4), games.latest_move) == (30e6, 450)
    assert (steps(config.value), config.value.optimizer.batch, config.value.positions) == (
        50e6,
        32,
        1,
    )
    player = parse_player("alphago:net=x")
    assert (make_rule(player.search).exploration, player.search.virtual_loss) == (5, 3)
    assert (player.search.reuse_tree, player.search.random_symmetry) == (True, True)
    mixture = player.own
    assert (mixture.mixing, mixture.prior_temperature, mixture.resign) == (0.5, 0.67, -0.8)


def test_alphagos_dry_run_counts_the_papers_layers_and_features():
    layer = 9 * 192 * 192 + 192
    policy = 25 * 48 * 192 + 192 + 11 * layer + 192 + 361
    value = 25 * 49 * 192 + 192 + 12 * layer + 193 + 362 * 256 + 257
    rollout = 1 + 1 + 8 + 8192 + 32_207 + 69_338
    tree = rollout + 1 + 34 + 32_207
    estimate = az.dry_run({"recipe": "alphago", "scale": "paper"})
    assert estimate.parameters == 2 * policy + value + rollout + tree


def test_darkforests_values():
    names = "darkforest", "darkfores1", "darkfores2", "darkfores3"
    configs = [make_config({"recipe": name, "scale": "paper"}) for name in names]
    assert [(c.network.planes, c.network.steps, "fine_tune" in c.shares) for c in configs] == [
        ("standard", 1, False),
        ("extended", 3, False),
        *[("extended", 3, True)] * 2,
    ]
    stages = configs[2].supervised.optimizer, configs[2].fine_tune.optimizer
    assert [(s.name, s.batch, s.learning_rate) for s in stages] == [
        ("sgd", 256, 0.05),
        ("sgd", 256, 0.01),
    ]
    later, first = (parse_player(f"darkforest:net=x,{keys}") for keys in ("", "search=uct"))
    assert (later.own.top, later.own.noise, later.own.hurried) == (7, 0, 0.05)
    assert (later.search.exploration, later.search.virtual_loss) == (5, 1)
    assert (first.own.top, first.own.noise, first.own.hurried) == (3, 0.05, 0)


def test_darkforests_dry_run_counts_the_papers_layers():
    kernels = 25 * 25 * 92 + 9 * 92 * 384 + 9 * 9 * 384 * 384 + 9 * 384 * 3
    biases_and_norms, patterns = 3 * (92 + 10 * 384) + 3, 69_338 + 8192 + 8 + 1 + 1
    estimate = az.dry_run({"recipe": "darkfores1", "scale": "paper"})
    assert estimate.parameters == kernels + biases_and_norms + patterns
    assert estimate.flops_per_position == 2 * 361 * kernels
