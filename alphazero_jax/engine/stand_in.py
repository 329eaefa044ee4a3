"""What moves for a search that is still being compiled, when the clock cannot wait for it."""

from typing import Any

import jax
import numpy as np
import pgx

from alphazero_jax.engine.analysis_info import AnalysisInfo
from alphazero_jax.engine.candidates import Candidate
from alphazero_jax.engine.session import SearchSession
from alphazero_jax.engine.sessions import open_session
from alphazero_jax.games.game import compiled_step
from alphazero_jax.search.players import PolicyPlayer, RandomPlayer
from alphazero_jax.search.search import Search


class StandIn(SearchSession):
    """Plays a move that wins at once, or else the raw policy of the search's network."""

    def __init__(self, search: Search, seed: int) -> None:
        self._game = search.own_game()
        player = PolicyPlayer if search.network else RandomPlayer
        self._policy = open_session(player(game=self._game, network=search.network), None, seed)

    def set_position(self, states: pgx.State, *arguments: Any, **options: Any) -> None:
        self._policy.set_position(states, *arguments, **options)
        self._states = jax.device_get(states)

    def analysis(self) -> AnalysisInfo:
        return self._policy.analysis()

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        mover = self._states.current_player[0]
        for move in np.flatnonzero(self._states.legal_action_mask[0]).tolist():
            after = compiled_step(self._game, self._states, np.array([move], np.int32))
            if np.asarray(after.rewards)[0, mover] > 0:
                return (Candidate((move,), visits=1, win_rate=1.0, prior=0.0, mate=1),)
        return self._policy.candidates()[:1]
