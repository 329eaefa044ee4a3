"""Asks a network what komi is worth, and who leads in held-out games that were resigned.

usage: python experiments/judgement.py NETWORK RECORDS

The games are the even ones of 19x19 that state their komi, and are judged without a search.
"""

import sys
from collections.abc import Iterator

import jax
import numpy as np
from scipy import stats

import alphazero_jax as az
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.learning.selfplay import after_moves
from alphazero_jax.records.config import RecordsConfig
from alphazero_jax.records.importing import split_of

_BEFORE_THE_END = 20
_KOMIS = np.arange(-10, 26, 2.5)


def resigned_games(records: str) -> Iterator[az.GameRecord]:
    for reading in az.read_records(records):
        game = reading.record
        if game and game.size == 19 and game.result.endswith("+R") and game.komi is not None:
            is_even = not (game.black_stones or game.white_stones)
            alternates = game.colors == ("BW" * len(game.moves))[: len(game.moves)]
            is_long = len(game.moves) > _BEFORE_THE_END
            if is_even and alternates and is_long and split_of(game) < RecordsConfig.held_out:
                yield game


def blacks_win_rates(
    network: az.Network, komis: np.ndarray, lines: list[tuple[int, ...]]
) -> np.ndarray:
    game = GoGame(size=19)
    key = jax.random.key(0)
    judge = jax.jit(az.NetworkEvaluator(network.config, game))
    lengths = np.array([*map(len, lines)])
    moves = np.array([line + (0,) * (game.max_moves - len(line)) for line in lines], np.int16)
    states = jax.jit(after_moves, static_argnums=0)(game, key, moves, lengths).states
    states = jax.vmap(game.bitset.with_komi)(states, jax.numpy.asarray(komis))
    return np.asarray(1 + judge(network.params, key, states).value * (-1) ** lengths) / 2


if __name__ == "__main__":
    az.start_runtime()
    network = az.load_network(sys.argv[1])
    for komi, rate in zip(
        _KOMIS, blacks_win_rates(network, _KOMIS, [()] * len(_KOMIS)), strict=True
    ):
        print(f"Komi {komi:g}: {rate:.1%} for Black")
    games = list(resigned_games(sys.argv[2]))
    lines = [game.moves[:-_BEFORE_THE_END] for game in games]
    rates = blacks_win_rates(network, np.array([game.komi for game in games]), lines)
    right = int(((rates > 0.5) == [game.points for game in games]).sum())
    low, high = stats.binomtest(right, len(games)).proportion_ci(method="wilson")
    share = f"{right / len(games):.1%} ({low:.0%} to {high:.0%})"
    print(f"It favours the winner in {right} of {len(games)}: {share}")
