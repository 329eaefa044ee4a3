"""A run's strength over time, from the matches in its metrics."""

from collections.abc import Sequence

from alphazero_jax.play.ratings import Encounter, Rating, fit_ratings
from alphazero_jax.storage.metrics import Metrics


def snapshot_ratings(history: Sequence[Metrics]) -> dict[int, Rating]:
    """Returns the rating of each snapshot by its iteration. The initial network is rated 0."""
    index = {0: 0}
    encounters = [
        Encounter(
            first=index.setdefault(line["iteration"], len(index)),
            second=index.setdefault(match["opponent"], len(index)),
            points=match["points"],
            games=match["games"],
        )
        for line in history
        for match in line.get("matches", ())
    ]
    return dict(zip(index, fit_ratings(len(index), encounters), strict=True))
