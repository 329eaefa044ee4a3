"""The AlphaGo line in pure-functional JAX. `docs/api.md` describes every name here.

Names load on first use: importing pgx starts JAX's backend, which must wait for `start_runtime`.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_MODULES = {
    "errors": ("RunError", "UserError"),
    "runtime": ("default_scale", "start_runtime"),
    "hosts": ("join_hosts",),
    "storage.metrics": ("read_metrics",),
    "games.game": ("Game", "make_game"),
    "networks.files": ("load_network", "save_network"),
    "networks.network": ("Network",),
    "networks.signature": ("Evaluation",),
    "records.pgn": ("Transcript",),
    "records.sgf.record": ("GameRecord",),
    "records.sgf.reader": ("Reading", "read_records"),
    "records.importing": ("ImportResult", "import_records"),
    "search.evaluators": ("NetworkEvaluator",),
    "search.rules.rule": ("Node", "Root", "Rule"),
    "search.territory": ("expected_owners",),
    "play.inspection": ("SearchResult",),
    "play.sitting": ("Sitting",),
    "play.match": ("MatchError",),
    "play.standings": ("MatchGame", "MatchResult", "OpeningResult", "Standing"),
    "reports.boards": ("plot_game",),
    "reports.curves": ("plot_metrics",),
    "reports.page": ("report",),
    "reports.searches": ("plot_tree", "plot_visits"),
    "training.costs": ("Estimate",),
    "recipes.matches": ("match", "search_position", "sit_down"),
    "recipes.training": ("dry_run", "train"),
    "engine.serving": ("serve_gtp",),
    "engine.review": ("analyze",),
    "engine.reviews": ("Review", "ReviewedPosition"),
    "engine.opinions": ("Candidate",),
    "studies.results": ("StudyResult",),
    "studies.runner": ("study",),
    "benchmarks.suite": ("bench",),
    "benchmarks.timing": ("BenchRow",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)  # noqa: PLE0605

if TYPE_CHECKING:
    from alphazero_jax.benchmarks.suite import bench as bench
    from alphazero_jax.benchmarks.timing import BenchRow as BenchRow
    from alphazero_jax.engine.opinions import Candidate as Candidate
    from alphazero_jax.engine.review import analyze as analyze
    from alphazero_jax.engine.reviews import Review as Review
    from alphazero_jax.engine.reviews import ReviewedPosition as ReviewedPosition
    from alphazero_jax.engine.serving import serve_gtp as serve_gtp
    from alphazero_jax.errors import RunError as RunError
    from alphazero_jax.errors import UserError as UserError
    from alphazero_jax.games.game import Game as Game
    from alphazero_jax.games.game import make_game as make_game
    from alphazero_jax.hosts import join_hosts as join_hosts
    from alphazero_jax.networks.files import load_network as load_network
    from alphazero_jax.networks.files import save_network as save_network
    from alphazero_jax.networks.network import Network as Network
    from alphazero_jax.networks.signature import Evaluation as Evaluation
    from alphazero_jax.play.inspection import SearchResult as SearchResult
    from alphazero_jax.play.match import MatchError as MatchError
    from alphazero_jax.play.sitting import Sitting as Sitting
    from alphazero_jax.play.standings import MatchGame as MatchGame
    from alphazero_jax.play.standings import MatchResult as MatchResult
    from alphazero_jax.play.standings import OpeningResult as OpeningResult
    from alphazero_jax.play.standings import Standing as Standing
    from alphazero_jax.recipes.matches import match as match
    from alphazero_jax.recipes.matches import search_position as search_position
    from alphazero_jax.recipes.matches import sit_down as sit_down
    from alphazero_jax.recipes.training import dry_run as dry_run
    from alphazero_jax.recipes.training import train as train
    from alphazero_jax.records.importing import ImportResult as ImportResult
    from alphazero_jax.records.importing import import_records as import_records
    from alphazero_jax.records.pgn import Transcript as Transcript
    from alphazero_jax.records.sgf.reader import Reading as Reading
    from alphazero_jax.records.sgf.reader import read_records as read_records
    from alphazero_jax.records.sgf.record import GameRecord as GameRecord
    from alphazero_jax.reports.boards import plot_game as plot_game
    from alphazero_jax.reports.curves import plot_metrics as plot_metrics
    from alphazero_jax.reports.page import report as report
    from alphazero_jax.reports.searches import plot_tree as plot_tree
    from alphazero_jax.reports.searches import plot_visits as plot_visits
    from alphazero_jax.runtime import default_scale as default_scale
    from alphazero_jax.runtime import start_runtime as start_runtime
    from alphazero_jax.search.evaluators import NetworkEvaluator as NetworkEvaluator
    from alphazero_jax.search.rules.rule import Node as Node
    from alphazero_jax.search.rules.rule import Root as Root
    from alphazero_jax.search.rules.rule import Rule as Rule
    from alphazero_jax.search.territory import expected_owners as expected_owners
    from alphazero_jax.storage.metrics import read_metrics as read_metrics
    from alphazero_jax.studies.results import StudyResult as StudyResult
    from alphazero_jax.studies.runner import study as study
    from alphazero_jax.training.costs import Estimate as Estimate
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
