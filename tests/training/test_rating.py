"""A run's own ratings, with matches that take their time from a simulated clock."""

import itertools
import types

import pytest

import alphazero_jax as az
from alphazero_jax.arena.evaluation import EvaluationMatches
from alphazero_jax.arena.ratings import expected_score
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training import rating
from alphazero_jax.training.progress import snapshot_ratings
from alphazero_jax.training.stage import Budget, Context, Counters, Monitor
from tests.helpers import TINY

ANCHORS = {"random": 0, "uct:simulations=10": 300, "uct:simulations=100": 700}
ANCHORS["uct:simulations=1000"] = 1100


def context_of(total, counters, history, folder=None):
    return Context(Workdir(folder), 0, Monitor(), None, None, history, None, counters, total)


def simulated_run(monkeypatch, tmp_path, minutes, seconds_per_pair):
    """An iteration takes a second, and the network gains 900 Elo evenly over the run."""
    clock, history = [20.0], []
    levels = ANCHORS | {0: 0}

    def play(self, own, other, pairs, seed, most_seconds):
        cost = pairs * seconds_per_pair * int(str(other).partition("=")[2] or 1) ** 0.8
        clock[0] += min(cost, most_seconds)
        points = round(2 * pairs * expected_score(levels[own] - levels[other]))
        result = {"points": points, "games": 2 * pairs, "distinct_games": 2 * pairs}
        return result if cost <= most_seconds else None, min(cost, most_seconds)

    monkeypatch.setattr(EvaluationMatches, "play", play)
    monkeypatch.setattr(EvaluationMatches, "player", lambda self, side: side)
    monkeypatch.setattr(rating, "read_network", lambda path, _: int(path.stem))
    monkeypatch.setattr(rating, "time", types.SimpleNamespace(monotonic=lambda: clock[0]))
    rater = rating.Rater(az.make_game(), None)
    for iteration in itertools.count(1):
        clock[0] += 1
        counters = Counters(iteration, seconds=clock[0], iteration_seconds=1, warm_up_seconds=20)
        line = {"iteration": iteration, "seconds": counters.seconds}
        context = context_of(Budget(minutes), counters, history, tmp_path)
        levels[iteration] = 900 * context.progress
        if context.is_due(100) or rating.is_behind(context):
            line |= rater.rate(iteration, context, will_compile=False)
        history.append(line)
        if context.is_last:
            return history


@pytest.mark.parametrize(("minutes", "seconds_per_pair"), [(1.1, 0.02), (10, 0.02), (120, 1)])
def test_a_run_gets_eight_ratings_for_a_twentieth_of_its_time(
    monkeypatch, tmp_path, minutes, seconds_per_pair
):
    history = simulated_run(monkeypatch, tmp_path, minutes, seconds_per_pair)
    assert sum("elo" in line for line in history) >= 8
    assert sum(line.get("rating_seconds", 0) for line in history) <= 0.05 * 60 * minutes
    last = snapshot_ratings(history)[len(history)]
    assert 0 < last.low < 900 < last.high


def test_a_run_out_of_time_is_not_rated_by_a_yardstick_that_it_has_outgrown(monkeypatch, tmp_path):
    *_, last = simulated_run(monkeypatch, tmp_path, 1.1, 0.2)
    assert (last["yardsticks"], len(last["matches"])) == ([], 1)


def test_a_run_with_time_to_spare_meets_every_yardstick(monkeypatch, tmp_path):
    ratings = snapshot_ratings(simulated_run(monkeypatch, tmp_path, 10, 0.0001))
    assert {name: ratings[name].elo for name in ANCHORS} == pytest.approx(ANCHORS, abs=80)


def test_a_short_run_is_rated_ahead_of_the_compile_for_its_next_board():
    history = [{"iteration": 4, "seconds": 32, "elo": 0}]
    context = context_of(Budget(1.1), Counters(5, seconds=33, warm_up_seconds=30), history)
    assert [rating.is_behind(context, will_compile=each) for each in (False, True)] == [False, True]


def test_a_raised_total_brings_ratings_of_its_own():
    history = [{"iteration": n, "seconds": n, "elo": 0} for n in range(10, 90, 10)]
    contexts = (context_of(Budget(iterations=800), Counters(n), history) for n in (99, 100))
    assert list(map(rating.is_behind, contexts)) == [False, True]


def test_a_real_run_is_rated_against_random_and_uct(tmp_path):
    monitor = {"points": 8, "snapshot_every": 1000, "simulations": 10, "checkpoint_seconds": 600}
    az.train(tmp_path, TINY | {f"monitor.{name}": value for name, value in monitor.items()})
    lines = az.read_metrics(tmp_path)
    assert ["elo" in line for line in lines] == [True] * 8
    assert [m["opponent"] for m in lines[0]["yardsticks"]][:2] == list(ANCHORS)[:2]
    assert [(m["player"], m["games"]) for m in lines[0]["between_yardsticks"]] == [("random", 8)]
    assert snapshot_ratings(lines)["random"].elo == 0
