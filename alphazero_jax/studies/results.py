"""What a study found, and its two tables."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from alphazero_jax.arena.ratings import Rating
from alphazero_jax.arena.standings import aligned
from alphazero_jax.storage.versions import library_versions

FORMAT_VERSION = 1
UNDECIDED = "cannot be told apart"
_TESTS = {None: "", "high": "the higher lead", "low": "the lower lead", "neither": "undecided"}
MEASURES = {
    "move_accuracy": ("Move accuracy", "{:.1%}"),
    "value_error": ("Value error", "{:.3f}"),
    "train_value_error": ("On training games", "{:.3f}"),
    "rollout_error": ("Rollouts' error", "{:.3f}"),
    "promotions": ("Promotions", "{:.1f}"),
    "solved_accuracy": ("Keeps the true result", "{:.1%}"),
    "solved_error": ("Error on solved positions", "{:.3f}"),
    "training_flops": ("Training FLOPs", "{:.1e}"),
}
"""The metrics of a run that the table shows, with their headings and formats."""


@dataclasses.dataclass(frozen=True)
class VariantResult:
    """One variant. Its Elo is against the first that has games, and None without a link to it.

    Those after `published` are means over its seeds, if the study measures them.
    """

    name: str
    games: int
    elo: float | None
    elo_low: float | None
    elo_high: float | None
    seconds_per_move: float | None
    training_seconds: float | None
    published: str
    move_accuracy: float | None = None
    value_error: float | None = None
    promotions: float | None = None
    train_value_error: float | None = None
    rollout_error: float | None = None
    solved_accuracy: float | None = None
    solved_error: float | None = None
    training_flops: float | None = None


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The lead of `first` over `second`. An end of an interval that is open is None.

    The games and the score are those between the two, if they met. The Elo and the verdict,
    `stronger`, `weaker` or `cannot be told apart`, come from all matches of the study. The
    verdict allows for the number of comparisons, and the interval does not. `sprt` is what a
    sequential test of the two accepted: `low`, `high` or `neither`.
    """

    first: str
    second: str
    games: int
    disputed: int
    score: float | None
    score_low: float | None
    score_high: float | None
    elo: float
    elo_low: float | None
    elo_high: float | None
    verdict: str
    sprt: str | None = None


@dataclasses.dataclass(frozen=True)
class StudyResult:
    """A finished study.

    Attributes:
        title: from its file.
        method: the conditions, the cost and the hardware, in a few sentences.
        variants: in the file's order.
        comparisons: every two variants that matches link; first those that met.
        failures: a message for each variant or match that failed, by its name.
        stale: the cells in the directory that were not used.
        errors_by_move: by the name of a variant with a value stage, that metric of each seed.
    """

    title: str
    method: str
    variants: tuple[VariantResult, ...]
    comparisons: tuple[Comparison, ...]
    failures: Mapping[str, str]
    stale: tuple[str, ...]
    errors_by_move: Mapping[str, list[Any]] = dataclasses.field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        """Returns the result as plain values, with the versions of the libraries."""
        header = {"format_version": FORMAT_VERSION, "libraries": library_versions()}
        return header | dataclasses.asdict(self)

    def as_text(self) -> str:
        """Returns both tables, and any failures."""
        tables = (aligned(rows) for rows in (variant_table(self), match_table(self)))
        return "\n\n".join([*tables, self.method, *problems(self)])


def variant_table(result: StudyResult) -> list[list[str]]:
    """Returns a heading and a row per variant, without the columns that are empty."""
    headings = (heading for heading, _ in MEASURES.values())
    rows = [["Variant", "Games", "Elo", *headings, "ms per move", "Training, s", "Published"]]
    for each in result.variants:
        elo = "failed" if each.name in result.failures else "not rated"
        if each.elo is not None:
            elo = Rating(each.elo, each.elo_low, each.elo_high).as_text()
        speed = "" if each.seconds_per_move is None else f"{1000 * each.seconds_per_move:.2f}"
        training = "" if each.training_seconds is None else f"{each.training_seconds:.0f}"
        values = ((getattr(each, name), form) for name, (_, form) in MEASURES.items())
        measures = ("" if value is None else form.format(value) for value, form in values)
        rows.append([each.name, str(each.games), elo, *measures, speed, training, each.published])
    return _without_empty_columns(rows)


def match_table(result: StudyResult) -> list[list[str]]:
    """Returns a heading and a row for each two variants that met."""
    rows = [["Variant", "Against", "Games", "Score", "Elo lead", "Verdict", "Sequential test"]]
    for each in result.comparisons:
        if each.score is not None:
            games = f"{each.games} ({each.disputed} disputed)" if each.disputed else str(each.games)
            score = f"{each.score:.1%} ({each.score_low:.0%} to {each.score_high:.0%})"
            lead = Rating(each.elo, each.elo_low, each.elo_high).as_text()
            rows.append(
                [each.first, each.second, games, score, lead, each.verdict, _TESTS[each.sprt]]
            )
    return _without_empty_columns(rows)


def _without_empty_columns(rows: list[list[str]]) -> list[list[str]]:
    columns = [column for column in zip(*rows, strict=True) if any(column[1:]) or not rows[1:]]
    return [list(row) for row in zip(*columns, strict=True)]


def problems(result: StudyResult) -> list[str]:
    failed = [f"Failed: {name}: {message}" for name, message in result.failures.items()]
    stale = [f"Stale, and not used: {'; '.join(result.stale)}."] if result.stale else []
    return failed + stale
