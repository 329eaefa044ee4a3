"""The options that only Go has, and their refusal in any other game."""

from collections.abc import Mapping, Sequence

from alphazero_jax import game_names
from alphazero_jax.errors import UserError
from alphazero_jax.settings import Settings

BOARDS = ("bitset", "pgx")
KO_RULES = ("simple", "superko")
DEFAULT_KOMI, HANDICAP_KOMI = 7.5, 0.5
MAX_KOMI = 361
GO_RULES = ("komi", "ko")
GO_ONLY = (
    *(*GO_RULES, "board", "selfplay.komi_share", "replay.symmetries", "search.random_symmetry"),
    *("network.planes", "network.komi_input", "network.mask_eyes", "network.pass_after"),
    *(
        "loss.ownership",
        "loss.score",
        "search.objective",
        "replay.ownership_lambda",
        "growth.boards",
    ),
)
"""The settings of a run that must keep their defaults in any other game."""


def require_game(settings: Settings, game: str, go_only: Sequence[str]) -> None:
    game_names.require_game_name(game)
    if not game_names.is_go(game):
        values, defaults = settings.flat(), type(settings)().flat()
        changes = {name: values[name] for name in go_only if values[name] != defaults[name]}
        refuse_outside_go(game, changes, go_only)


def refuse_outside_go(
    game: str, given: Mapping[str, object], names: Sequence[str] = GO_RULES
) -> None:
    """Refuses the `names` that are among `given`, unless the game is Go."""
    for name in () if game_names.is_go(game) else names:
        if name in given:
            raise UserError(f"{name}={given[name]} is for Go, not {game}; leave it out")
