"""From flags to a run: what a recipe sets, what it prints, and what one flag changes."""

import jax
import pytest

import alphazero_jax as az
from alphazero_jax.training.method import SCALES
from tests.helpers import POOLED, run_of


def trace(settings):
    system, key = az.make_system(settings), jax.random.key(0)
    state, _ = jax.eval_shape(system.play, jax.eval_shape(system.init, key), key)
    return system, state.replay.steps, jax.eval_shape(system.update, state, key)[1]


def test_gumbel_at_gpu_scale_is_the_pgx_example():
    run = run_of({"recipe": "gumbel", "scale": "gpu", "device.memory": 15})
    system = run.stages["selfplay"].system
    assert (system.game.board, system.player.simulations) == ("pgx", 32)
    assert system.player.loop == az.MctxLoop()
    assert system.buffer.length(system.selfplay) == system.selfplay.moves == 256
    assert system.steps_per_iteration == 1024 * 256 // 4096
    assert round(run.total.iterations * system.positions_per_iteration / 1e6) == 105


@pytest.mark.parametrize(
    ("recipe", "scale"),
    [
        (recipe, scale)
        for recipe in ("fast", "gumbel", "alphazero", "alphago_zero", "muzero", "klent")
        for scale in SCALES[: 3 if recipe in ("fast", "muzero", "klent") else 4]
    ],
)
def test_every_scale_has_one_total_and_suits_twelve_cores(recipe, scale, monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: 12)
    settings = run_of({"recipe": recipe, "scale": scale}).settings
    assert (settings["minutes"] is None) != (settings["iterations"] is None)
    assert settings["selfplay.games"] % 12 == settings["optimizer.batch"] % 12 == 0
    assert run_of(settings).settings == settings


def test_fast_runs_with_every_trick_turned_off():
    off = {
        **{"network.architecture": "pooled", "network.planes": "observation"},
        **{"network.komi_input": False, "network.mask_eyes": False, "network.pass_after": 0},
        **{"replay.capacity": 0, "replay.bootstrap": 0, "replay.ownership_lambda": 1},
        **{"selfplay.komi_share": 0, "selfplay.settled": 0, "selfplay.sampled_moves": 0},
        **{"optimizer.name": "adamw", "optimizer.averaging": 0, "search.objective": "result"},
    }
    system, steps, losses = trace(off)
    assert steps.inputs.keys() == {"planes"}
    assert steps.inputs["planes"].shape[1:] == (system.selfplay.moves, 9, 9, 3)
    assert set(losses) == {"policy_loss", "value_loss", "ownership_loss", "score_loss"}


def test_fast_runs_on_the_pgx_board_with_one_komi():
    system, steps, _ = trace({"board": "pgx", "search.loop": "mctx", "game": "go_13x13"})
    assert system.game.komi_share == 0
    assert steps.records["policy"]["shares"].shape[-1] == 170


@pytest.mark.parametrize(
    "settings",
    [
        {"network.architecture": "resnet_v2"},
        {"search.rule": "uct"},
        {"search.objective": "result"},
        {"search.loop": "mctx"},
        {"initial_network": str(POOLED)},
        {"board": "pgx"},
        {"game": "connect_four"},
        {"minutes": 150},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_fast_names_every_value_that_it_changes_for_the_user(settings):
    run, usual = run_of(settings), run_of().settings
    assert run.settings.items() >= settings.items()
    changed = {name for name in usual.keys() & run.settings if usual[name] != run.settings[name]}
    if "initial_network" in settings:  # Those are the file's.
        changed = {name for name in changed if not name.startswith("network.")}
    changed -= {*settings, "search.temperature"}  # A rule brings its own.
    assert changed
    assert {n for n in changed if f"{n}={run.settings[n]!r}" not in " ".join(run.notices)} == set()


def test_a_long_run_of_9x9_has_the_settings_of_go9():
    long = run_of({"minutes": "150"})
    assert long.model == az.load_network("go9").config
    assert [notice.partition(",")[0] for notice in long.notices] == ["for minutes=150"]
    assert run_of({"minutes": 150, "network.channels": 8}).settings["network.far"] == 2
    assert run_of({"minutes": 150, "search.loop": "mctx"}).settings["network.blocks"] == 12
    for short in ({"minutes": 89}, {"game": "go_19x19"}, {"scale": "smoke"}, {"records": "x"}):
        assert run_of({"minutes": 150} | short).settings["network.blocks"] <= 6


@pytest.mark.parametrize("settings", [{"search.rule": "puct"}, {"network.komi_input": False}])
def test_one_flag_changes_one_part(settings):
    (name,), changed, usual = settings, run_of(settings).settings, run_of().settings
    others = {n for n in changed.keys() | usual.keys() if changed.get(n) != usual.get(n)} - {name}
    assert {other for other in others if not other.startswith("search.")} == set()
    assert all(changed[n] == usual[n] for n in ("search.simulations", "search.objective"))


def test_another_rule_brings_its_own_noise():
    def actor(**settings):
        return az.make_system(settings).actor(None)

    puct = actor(**{"search.rule": "puct"})
    assert (puct.rule.dirichlet_fraction, puct.temperature) == (0.25, 1)
    gumbel = actor(**{"search.rule": "gumbel", "recipe": "alphazero"})
    assert (gumbel.rule.gumbel_scale, gumbel.temperature) == (1, 0)
    assert not actor(**{"search.rule": "uct", "search.temperature": 0}).temperature


def test_a_resumed_run_uses_the_devices_that_divide_it(caplog):
    run = run_of({"selfplay.games": 3})
    with pytest.raises(az.UserError, match=r"selfplay\.games=3 cannot be shared.*such as 4"):
        run.placed(on_all_devices=True)
    assert run.placed(on_all_devices=False).stages["selfplay"].mesh.size == 1
    assert "using 1 of 2 devices" in caplog.text
