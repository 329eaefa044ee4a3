"""The settings of a match."""

from dataclasses import dataclass

from alphazero_jax import game_names
from alphazero_jax.config.go import DEFAULT_KOMI, GO_RULES, KO_RULES, MAX_KOMI, require_game
from alphazero_jax.game_names import DEFAULT_GAME
from alphazero_jax.settings import Settings, setting


@dataclass(frozen=True)
class MatchConfig(Settings):
    """The conditions of a match."""

    game: str | None = setting(
        None, f"{game_names.HELP} By default the first network's, or go_9x9."
    )
    pairs: int = setting(
        50, "Openings per pairing, each played with both colours.", low=1, high=100_000
    )
    seed: int = setting(0, "Seeds the openings and the players.", low=0)
    komi: float = setting(DEFAULT_KOMI, "Points added to White.", low=-MAX_KOMI, high=MAX_KOMI)
    ko: str = setting("superko", "The ko rule; superko is positional.", choices=KO_RULES)
    opening_moves: int | None = setting(
        None,
        "Random moves that start each game: 2, but 0 in tic-tac-toe and after given openings.",
        low=0,
        high=100,
    )
    openings: str | None = setting(
        None, "A file of openings, one per line, played in turn; by default each once."
    )
    engines: int | None = setting(
        None, "Games at once with an outside engine; by default one per core.", low=1, high=256
    )
    engine_timeout: float = setting(
        60.0, "Seconds that an outside engine has for one reply.", low=0.01, high=86_400
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_game(self, self.game or DEFAULT_GAME, go_only=(*GO_RULES, "engines"))
