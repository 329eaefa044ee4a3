"""Which games there are, by name, and the options of Go. Nothing here imports a game."""

from alphazero_jax.errors import UserError, unknown

GO_SIZES = {f"go_{size}x{size}": size for size in range(5, 20)}
PGX_GAMES = (
    *("chess", "shogi", "gardner_chess", "animal_shogi"),
    *("connect_four", "hex", "othello", "tic_tac_toe"),
)
DEFAULT_GAME = "go_9x9"
PROTOCOLS = {"gtp": "Go", "uci": "chess", "usi": "shogi"}
BOARDS = ("bitset", "pgx")
KO_RULES = ("simple", "superko")
DEFAULT_KOMI = 7.5
HANDICAP_KOMI = 0.5
MAX_KOMI = 361
HELP = f"go_NxN for N from 5 to 19, {', '.join(PGX_GAMES)}, or your own as FILE.py:CLASS."

_HIDDEN = ("bridge_bidding", "kuhn_poker", "leduc_holdem", "mahjong", "sparrow_mahjong")
_MINATAR = ("asterix", "breakout", "freeway", "seaquest", "space_invaders")
_OUT_OF_REACH = {
    "backgammon": "chance",
    **dict.fromkeys(_HIDDEN, "chance and hidden information"),
    **dict.fromkeys(("2048", *(f"minatar-{name}" for name in _MINATAR)), "one player, and chance"),
}


def is_go(name: str) -> bool:
    return name in GO_SIZES


def names_code(name: str) -> bool:
    """Returns whether `name` is a user's class, whose code runs when it is loaded."""
    return ":" in name


def require_game_name(name: str) -> None:
    if name in _OUT_OF_REACH:
        raise out_of_reach(name, _OUT_OF_REACH[name])
    if not (is_go(name) or name in PGX_GAMES or names_code(name)):
        raise unknown("game", name, (*GO_SIZES, *PGX_GAMES))


def out_of_reach(name: str, reason: str) -> UserError:
    return UserError(
        f"{name} has {reason}, and these searches need two players who see everything and move "
        "without chance; choose a game such as go_9x9 or chess"
    )
