import jax
import numpy as np
import pytest

from alphazero_jax import UserError, runtime
from alphazero_jax.config.run import SCALES, TrainConfig
from alphazero_jax.recipes.configs import make_config
from alphazero_jax.training.placement import place
from alphazero_jax.training.programs import make_programs
from tests.helpers import POOLED


def trace(settings):
    programs, zero = make_programs(make_config(settings), runtime.make_mesh()), np.int32(0)
    state, _ = jax.eval_shape(programs.play, programs.shapes(), zero, zero)
    return programs, state, jax.eval_shape(programs.update, state, zero, zero, np.float32(0))[1]


def test_gumbel_at_gpu_scale_is_the_pgx_example():
    config = make_config({"recipe": "gumbel", "scale": "gpu"})
    assert (config.board, config.search.loop, config.search.simulations) == ("pgx", "mctx", 32)
    assert config.replay_length == config.selfplay.moves == 256
    assert config.steps_per_iteration == 1024 * 256 // 4096
    assert round(config.iterations * config.positions_per_iteration / 1e6) == 105


@pytest.mark.parametrize(
    ("recipe", "scale"),
    [
        (recipe, scale)
        for recipe in ("fast", "gumbel", "alphazero", "alphago_zero")
        for scale in SCALES
        if (recipe, scale) != ("fast", "paper")
    ],
)
def test_every_scale_has_one_total_and_suits_twelve_cores(recipe, scale, monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: 12)
    config = make_config({"recipe": recipe, "scale": scale})
    assert (config.minutes is None) != (config.iterations is None)
    assert config.selfplay.games % 12 == config.optimizer.batch % 12 == 0
    assert TrainConfig().updated(config.flat()) == config


def test_fast_runs_with_every_trick_turned_off():
    plain = TrainConfig().flat()
    groups = ("network.", "replay.", "loss.", "optimizer.")
    off = {name: value for name, value in plain.items() if name.startswith(groups)}
    _, state, losses = trace(off | {"network.architecture": "pooled", "selfplay.komi_share": 0})
    assert state.ring.scalars is None
    assert state.ring.planes.shape[1:] == (make_config().selfplay.moves, 9, 9, 3)
    assert set(losses) == {"policy", "value", "ownership", "score"}


def test_fast_runs_on_the_pgx_board_with_one_komi():
    programs, state, _ = trace({"board": "pgx", "search.loop": "mctx", "game": "go_13x13"})
    assert programs.config.selfplay.komi_share == 0
    assert state.ring.policy.shape[-1] == 170


@pytest.mark.parametrize(
    "settings",
    [
        {"network.architecture": "resnet_v2"},
        {"network.komi_input": False},
        {"search.rule": "puct"},
        {"initial_network": str(POOLED)},
        {"game": "connect_four"},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_fast_drops_the_tricks_that_a_setting_rules_out(settings):
    config, usual = make_config(settings), make_config()
    assert config.flat().items() >= settings.items()
    tricks = ("search.objective", "replay.ownership_lambda", "growth.boards")
    assert any(config.flat()[name] != usual.flat()[name] for name in tricks)


def test_a_resumed_run_uses_the_devices_that_divide_it(caplog):
    config = make_config({"selfplay.games": 3})
    with pytest.raises(UserError, match=r"selfplay\.games=3 cannot be shared.*such as 4"):
        place(config, is_new=True)
    assert place(config, is_new=False).mesh.size == 1
    assert "using 1 of 2 devices" in caplog.text
