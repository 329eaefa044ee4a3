import shutil

import pytest

import alphazero_jax as az
from alphazero_jax import runtime
from alphazero_jax.training.stage import Budget, Counters
from tests.helpers import TINY, newest_header, run_of

# The small board's programs are those of `finished_run`, and so are compiled already.
GROWING = TINY | {"game": "go_6x6", "growth.boards": "5:0.5", "iterations": 4, "monitor.pairs": 0}


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("runs") / "grown"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("alphazero_jax.recipes.training.report_on_run", lambda *_: None)
        az.train(workdir, GROWING)
    return workdir


def cut_back(grown, tmp_path):
    """As after a kill during the first iteration on the large board."""
    workdir = shutil.copytree(grown, tmp_path / "run")
    for iteration in (3, 4):
        shutil.rmtree(workdir / "checkpoints" / f"{iteration:06d}")
    return workdir


def test_the_board_and_the_simulations_grow(grown):
    lines = az.read_metrics(grown)
    assert [line["board"] for line in lines] == [5, 5, 6, 6]
    assert [line["simulations"] for line in lines] == [2, 2, 3, 3]
    assert az.load_network(grown).game == "go_6x6"


def test_a_run_that_is_killed_as_it_grows_ends_as_if_it_had_not_been(grown, tmp_path):
    workdir = cut_back(grown, tmp_path)
    with pytest.raises(az.UserError, match="on a small board"):
        az.train(tmp_path / "pupil", {"games_from": str(workdir), "iterations": 1})
    az.train(workdir)
    assert newest_header(workdir)["checksums"] == newest_header(grown)["checksums"]


def test_the_boards_to_come_are_known_ahead_so_that_they_can_be_compiled():
    stage = run_of({"growth.boards": "5:0.1,7:0.3"}).stages["selfplay"]
    upcoming = stage.callbacks[0].upcoming(stage.system, Counters(notes={"board": 5}))
    assert [stage.shapes(each).games.moves.shape[1] for each in upcoming] == [2 * 49, 2 * 81]


def test_a_raised_total_does_not_shrink_the_board(grown, tmp_path):
    workdir = shutil.copytree(grown, tmp_path / "run")
    az.train(workdir, {"iterations": 12, "monitor.checkpoint_seconds": 600})
    assert {line["board"] for line in az.read_metrics(workdir)[2:]} == {6}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"growth.boards": text}, "rising sizes") for text in ("7", "4:0.5", "7:1", "7:.2,5:.4")),
        ({"growth.boards": "7:0.5", "recipe": "gumbel"}, "cannot change its board"),
        ({"growth.simulations": 0.5, "search.loop": "mctx"}, "one budget"),
        ({"search.objective": "score", "recipe": "gumbel"}, "needs ownership and score heads"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(az.UserError, match=message):
        run_of(settings)


@pytest.mark.parametrize(
    ("minutes", "seconds", "progress"), [(3, 60, 0), (3, 90, 0.25), (3, 200, 1), (1, 60, 1)]
)
def test_schedules_begin_after_the_first_compile(minutes, seconds, progress):
    counters = Counters(iterations=1, seconds=seconds, warm_up_seconds=60)
    assert counters.progress(Budget(minutes)) == progress


@pytest.mark.parametrize(
    "asked", [{"selfplay.precision": "bfloat16"}, {}], ids=["asked", "default"]
)
def test_bfloat16_falls_back_and_warns_only_those_who_asked(asked, monkeypatch, caplog):
    monkeypatch.setattr(runtime, "half_dtypes", tuple)
    assert az.make_system(asked).actor(None).network.config.dtype == "float32"
    assert ["runs in float32" in message for message in caplog.messages] == [True] * len(asked)
