"""AlphaGo Zero's loop: the gate, resignation, and learning from another run's games."""

import shutil

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.storage import checkpoints
from alphazero_jax.training.gate import Gate
from tests.helpers import SMALLEST, assert_trees_close, newest_header

ZERO = SMALLEST | {
    "recipe": "alphago_zero",
    "game": "go_5x5",
    "komi": 0.5,
    "iterations": 4,
    "selfplay.games": 8,
    "selfplay.moves": 50,
    "gate.every": 1,
    "gate.pairs": 2,
    "resign.play_on": 0.5,
    "monitor.checkpoint_seconds": 0,
}


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("zero") / "run"
    az.train(workdir, ZERO)
    return workdir


def test_the_network_is_the_last_that_scored_above_55_percent(gated):
    lines = az.read_metrics(gated)
    assert all(line["promoted"] == (line["gate_score"] > 0.55) for line in lines)
    assert [line["promotions"] for line in lines] == list(np.cumsum([m["promoted"] for m in lines]))
    last = max([0, *(line["iteration"] for line in lines if line["promoted"])])
    promoted = az.load_network(gated / "snapshots" / f"{last:06d}.safetensors")
    assert_trees_close(az.load_network(gated), promoted, rtol=0)
    page = (gated / "report.html").read_text()
    assert all(part in page for part in ("False-resignation rate", "Commonest corners"))


def test_only_the_best_network_plays(gated, tmp_path, monkeypatch):
    def games_of(name, verdicts):
        promoted = iter(verdicts)
        monkeypatch.setattr(Gate, "hold", lambda *_: {"promoted": next(promoted)})
        az.train(tmp_path / name, ZERO | {"iterations": len(verdicts)})
        paths = checkpoints.list_checkpoints(tmp_path / name / "checkpoints")
        return [checkpoints.load_arrays(path, "state")["selfplay-games-moves"] for path in paths]

    kept, replaced = games_of("kept", [False] * 3), games_of("replaced", [False, True, False])
    assert [(a == b).all() for a, b in zip(kept, replaced, strict=True)] == [True, True, False]
    first = az.load_network(gated / "snapshots" / "000000.safetensors")
    assert_trees_close(az.load_network(tmp_path / "kept"), first, rtol=0)


def test_equal_networks_split_the_gate():
    system = az.make_system(ZERO | {"search.random_symmetry": False})
    gate, state = Gate(1, 2, 0.5), jax.jit(system.init)(jax.random.key(0))
    line = gate.hold(system, gate.start(state), seed=1)
    assert line == {"gate_score": 0.5, "gate_games": 4, "promoted": False}


def test_a_resumed_run_keeps_its_gate_and_its_calibration(gated, tmp_path):
    workdir = shutil.copytree(gated, tmp_path / "run")
    shutil.rmtree(workdir / "checkpoints" / "000004")
    az.train(workdir)
    ours, reference = newest_header(workdir), newest_header(gated)
    assert ours["checksums"] == reference["checksums"]
    assert ours["stages"]["selfplay"]["notes"] == reference["stages"]["selfplay"]["notes"]
    assert (workdir / "openings.jsonl").read_text() == (gated / "openings.jsonl").read_text()


def test_a_run_learns_from_anothers_games_and_holds_some_out(finished_run, tmp_path):
    sizes = {name: value for name, value in SMALLEST.items() if name.startswith("network.")}
    settings = {"recipe": "alphago_zero", "games_from": str(finished_run), "iterations": 2}
    settings |= {"network.architecture": "sep_conv", "optimizer.batch": 32, "monitor.pairs": 0}
    az.train(tmp_path, settings | sizes)
    source, own = (
        checkpoints.load_arrays(checkpoints.list_checkpoints(path / "checkpoints")[-1], "state")
        for path in (finished_run, tmp_path)
    )
    steps = "selfplay-replay-steps-"
    np.testing.assert_array_equal(own[f"{steps}inputs-planes"], source[f"{steps}inputs-planes"])

    def held_out(name):
        return source[steps + name][0, (source[f"{steps}kept"] & source[f"{steps}finished"])[0]]

    network, planes = az.load_network(tmp_path), np.unpackbits(held_out("inputs-planes"), axis=-1)
    inputs = {"planes": planes, "scalars": held_out("inputs-scalars")}
    found = jax.jit(network.config.apply, static_argnums=0)(
        az.make_game("go_5x5"), network.params, inputs
    )
    shares, outcomes = held_out("records-policy-shares"), held_out("returns-value")
    chosen = np.where(shares > 0, found.logits, -np.inf).argmax(-1)  # Among the legal moves.
    last = az.read_metrics(tmp_path)[-1]
    assert last["move_accuracy"] == pytest.approx((chosen == shares.argmax(-1)).mean())
    assert last["value_error"] == pytest.approx(np.square(found.value - outcomes).mean())
    assert (last["games"], last["positions"]) == (0, 0)
