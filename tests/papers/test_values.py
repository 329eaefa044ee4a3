"""The published values. `docs/fidelity.md` points here."""

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.cli.main import run as run_command
from alphazero_jax.models.towers import GoModel
from tests.helpers import batch_of, play, run_of, stones


def paper(recipe, **settings):
    return run_of({"recipe": recipe, "scale": "paper", **settings})


def untrained(kind, recipe):
    return az.make_player(kind, az.Network(paper(recipe).model, "go_19x19", None))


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


def rates_at(run, steps):
    system = run.stages["selfplay"].system
    progress = np.array(steps) // system.steps_per_iteration / run.total.iterations
    return system.optimizer.transformation.rate(np.float32(progress)).tolist()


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
    assert run_command(["train", "--dry_run", *flags]) == 0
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
    run = paper("alphago_zero", **{"network.architecture": architecture})
    shapes = run.model.param_shapes(run.game)["params"]
    count = sum(leaf.size for leaf in jax.tree.leaves(shapes))
    assert count == towers * tower(17, convolutions) + GO_HEADS


def test_alphago_zeros_values():
    run = paper("alphago_zero")
    system, (gate,) = run.stages["selfplay"].system, run.stages["selfplay"].callbacks
    search, optimizer, resign = system.actor(None), system.optimizer, system.selfplay.adjudicator
    assert (search.rule.paper, search.simulations, search.leaves) == ("alphago_zero", 1600, 8)
    assert (search.rule.dirichlet_fraction, search.rule.dirichlet_alpha) == (0.25, 0.03)
    assert (search.temperature, search.temperature_moves) == (1, 30)
    assert (search.reuse_tree, search.random_symmetry, system.buffer.symmetries) == (True,) * 3
    assert (*(head.weight for head in system.heads), optimizer.l2) == (1, 1, 1e-4)
    rule = optimizer.transformation
    assert (rule.name, rule.momentum, optimizer.batch) == ("sgd", 0.9, 2048)
    assert run.total.iterations * system.steps_per_iteration == 700_000
    rates = rates_at(run, [399_999, 400_000, 599_999, 600_000])
    assert rates == pytest.approx([1e-2, 1e-3, 1e-3, 1e-4])
    assert system.buffer.games == 500_000
    assert gate.every * system.steps_per_iteration == 1000
    assert (2 * gate.pairs, gate.threshold) == (400, 0.55)
    assert (resign.play_on, resign.false_rate) == (0.1, 0.05)


@pytest.mark.parametrize(
    ("game", "alpha", "rate", "cap"),
    [("go_19x19", 0.03, 0.02, 722), ("chess", 0.3, 0.2, 512), ("shogi", 0.15, 0.2, 512)],
)
def test_alphazeros_values(game, alpha, rate, cap):
    run = paper("alphazero", game=game)
    stage = run.stages["selfplay"]
    system, search = stage.system, stage.system.actor(None)
    assert (search.rule.paper, search.rule.dirichlet_alpha) == ("alphazero", alpha)
    assert (search.rule.dirichlet_fraction, search.temperature_moves) == (0.25, 30)
    assert not any((stage.callbacks, search.random_symmetry, system.buffer.symmetries))
    assert (search.simulations, system.optimizer.batch, system.buffer.games) == (800, 4096, 10**6)
    assert run.total.iterations * system.steps_per_iteration == 700_000
    rates = rates_at(run, [99_999, 100_000, 300_000, 499_999, 500_000])
    assert rates == pytest.approx([rate / 10**drops for drops in (0, 1, 2, 2, 3)])
    assert az.make_game(game).max_moves == cap


@pytest.mark.parametrize(
    ("game", "scale"), [("go_7x7", "laptop"), ("othello", "laptop"), ("go_9x9", "gpu")]
)
def test_below_the_papers_scale_a_search_under_a_flat_prior_tries_more_moves(game, scale):
    run = run_of({"recipe": "alphazero", "game": game, "scale": scale})
    search = run.stages["selfplay"].system.actor(None)

    def moves_tried(rule):
        visits, zeros = np.zeros(50, int), np.zeros(50, np.float32)
        logits, _ = rule.prepare(jax.random.key(0), zeros)
        select = jax.jit(rule.select)
        for _ in range(search.simulations):
            visits[select(az.Node(logits, visits, zeros, visits.sum() + 1, 0.0, 0.0))] += 1
        return np.count_nonzero(visits)

    assert moves_tried(search.rule) > 2 * moves_tried(search.rule.updated({"unvisited": "loss"}))


@pytest.mark.parametrize("game", ["go_7x7", "connect_four"])
def test_leaving_the_scale_out_is_the_same_as_asking_for_a_laptop(game):
    settings = {"recipe": "alphazero", "game": game}
    assert run_of(settings).settings == run_of(settings | {"scale": "laptop"}).settings


@pytest.mark.parametrize("board", ["pgx", "bitset"])
def test_the_17_planes_and_362_moves(board):
    game = az.make_game("go_5x5", board=board)
    states = batch_of(play(game.env, "A1 B2 C3"), play(game.env, "A1 B2"))
    planes = GoModel(planes="zero").encode(game, states)["planes"].reshape(2, 25, 17)
    # White is to move in the first: own and opposing stones, newest first.
    for plane, vertices in enumerate(["B2", "A1 C3", "B2", "A1", "", "A1", *[""] * 10]):
        np.testing.assert_array_equal(planes[0, :, plane], stones(5, vertices))
    assert (planes[..., 16] == np.array([[False], [True]])).all()
    assert az.make_game("go_19x19", board=board).num_actions == 362


def test_alphagos_values():
    run = paper("alphago")
    _, supervised, reinforce, games, value = run.stages.values()
    iterations = {name: total.iterations for name, total in run.totals.items()}

    def steps(stage):
        return iterations[stage.name] * stage.games * stage.positions // stage.optimizer.batch

    rule = supervised.optimizer.transformation
    assert (steps(supervised), supervised.optimizer.batch) == (340e6, 16)
    assert (rule.name, rule.momentum) == ("sgd", 0)
    rates = [rule.rate(step / 340) for step in (79, 81, 339)]
    assert rates == pytest.approx([0.003, 0.0015, 0.003 / 16])
    assert (iterations["reinforce"], reinforce.games, reinforce.snapshot_every) == (
        10_000,
        128,
        500,
    )
    assert (round(iterations["value_games"] * games.games, -4), games.latest_move) == (30e6, 450)
    assert (steps(value), value.optimizer.batch, value.positions) == (50e6, 32, 1)

    player = untrained("alphago", "alphago")
    assert (player.rule.exploration, player.virtual_loss) == (5, 3)
    assert (player.reuse_tree, player.random_symmetry) == (True, True)
    (mixture,) = player.extensions
    assert (player.rule.mixing, mixture.prior_temperature, mixture.resign) == (0.5, 0.67, -0.8)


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
    runs = [paper(name) for name in names]
    assert [(run.model.planes, run.model.steps, "fine_tune" in run.wanted) for run in runs] == [
        ("standard", 1, False),
        ("extended", 3, False),
        *[("extended", 3, True)] * 2,
    ]
    both = [runs[2].stages[name].optimizer for name in ("supervised", "fine_tune")]
    assert [(o.transformation.name, o.batch, o.transformation.learning_rate) for o in both] == [
        ("sgd", 256, 0.05),
        ("sgd", 256, 0.01),
    ]
    later, first = (untrained(f"darkforest:{keys}", "darkforest") for keys in ("", "search=uct"))
    assert (later.extensions[0].top, later.rule.noise, later.extensions[0].hurried) == (7, 0, 0.05)
    assert (later.rule.exploration, later.virtual_loss) == (5, 1)
    assert (first.extensions[0].top, first.rule.noise, first.extensions[0].hurried) == (3, 0.05, 0)


def test_darkforests_dry_run_counts_the_papers_layers():
    kernels = 25 * 25 * 92 + 9 * 92 * 384 + 9 * 9 * 384 * 384 + 9 * 384 * 3
    biases_and_norms, patterns = 3 * (92 + 10 * 384) + 3, 69_338 + 8192 + 8 + 1 + 1
    estimate = az.dry_run({"recipe": "darkfores1", "scale": "paper"})
    assert estimate.parameters == kernels + biases_and_norms + patterns
    assert estimate.flops_per_position == 2 * 361 * kernels
