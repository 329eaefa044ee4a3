"""The game of chess or shogi that a client has set up, and the player that thinks about it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
import pgx

from alphazero_jax.arena.arena import take_rows
from alphazero_jax.engine.candidates import Candidate
from alphazero_jax.engine.session import SearchSession
from alphazero_jax.engine.sessions import engine_player, open_session
from alphazero_jax.engine.stand_in import StandIn
from alphazero_jax.errors import UserError, about
from alphazero_jax.games.game import compiled_step, first_state
from alphazero_jax.models.model import Network
from alphazero_jax.recipes.default_players import default_player
from alphazero_jax.recipes.matches import bind_to_game
from alphazero_jax.search.players import NO_MOVE, Player
from alphazero_jax.search.search import Search

_MOST_MOVES = 2000
_HORIZON = 64


class _Ply(NamedTuple):
    """A move as it was written, and the batch of one state after it. The first has the position."""

    text: str
    move: int
    states: pgx.State


class UciGame:
    """The position and the search of a UCI or USI engine.

    Making it compiles the rules. A search is ready once `compile` has run, in any thread.

    Attributes:
        session: what `start_search` has started.
        has_limit: whether the player stops by itself after some simulations.
        seconds: its own time per move, if it has one.
    """

    def __init__(self, game: str, given: str | Player | Network | None, seed: int) -> None:
        chosen, self._limit = engine_player(given or default_player("engine", game), proves=True)
        self._game, (player,), _ = bind_to_game([chosen], {"game": game})
        if not isinstance(player, Player):
            raise UserError(f"{player.name} is an engine itself; give the client its command")
        assert self._game.notation.positions
        self._notation, self._positions = self._game.notation, self._game.notation.positions
        self._player, self._seed, self.has_limit = player, seed, bool(self._limit)
        self.seconds: float | None = getattr(player, "seconds", None)
        self._line: list[_Ply] = []
        self._root: list[_Ply] = []
        self._search: SearchSession | None = None
        if isinstance(player, Search):
            self._stand_in: SearchSession = StandIn(player, seed)
        else:
            self._stand_in = open_session(player, None, seed)
        self.session = self._warmed_up(self._stand_in)
        self.new_game()
        self._positions.can_declare(self._state)

    def compile(self) -> None:
        if isinstance(self._player, Search):
            self._search = self._warmed_up(open_session(self._player, self._limit, self._seed))

    @property
    def is_searching(self) -> bool:
        return self.session is self._search

    @property
    def side(self) -> str:
        """`w` or `b`, for the one to move."""
        color = self._state.current_player != first_state(self._game).current_player[0]
        return self._notation.sides[int(color)][0].lower()

    @property
    def can_declare(self) -> bool:
        return self._positions.can_declare(self._state)

    def new_game(self) -> None:
        self._root = []
        self.set_position("startpos")

    def set_position(self, text: str) -> None:
        """Sets the position from the arguments of a `position` command.

        After an error there is no position, so that no move is given for the wrong one.
        """
        known = self._line
        self._line = []
        start, moves = self._positions.split(text)
        if len(names := moves.split()) > _MOST_MOVES:
            raise UserError(f"a game has at most {_MOST_MOVES} moves; start from a later position")
        line: list[_Ply] = []
        for number, name in enumerate([start, *names]):
            if number < len(known) and known[number].text == name:
                line.append(known[number])
                continue
            known = []
            if not number:
                line.append(_Ply(start, NO_MOVE, jax.device_get(self._game.starting_at(start))))
                continue
            with about(f"move {number}"):
                line.append(self._played(line[-1].states, name))
        self._line = line

    def forget_position(self) -> None:
        self._line = []

    def start_search(self, seconds: float, most: int | None, only: Sequence[str] = ()) -> None:
        """Starts the session on the position, and if `only` has moves on those alone."""
        state = self._state
        states = self._line[-1].states
        root = self._root
        _require_a_move(state)
        if only:
            allowed = [self._notation.parse(state, name) for name in only]
            mask = np.isin(np.arange(self._game.num_actions), allowed)
            states = states.replace(legal_action_mask=mask[None])
        goes_on = root and not only and any(ply is root[-1] for ply in self._line)
        moves = [ply.move for ply in self._line[len(root) :]] if goes_on else None
        self.session = self._search or self._stand_in
        self._root = self._line if self.is_searching and not only else []
        self.session.set_position(states, moves, seconds, most=most)

    def variation(self, candidate: Candidate) -> Iterator[str]:
        states = self._line[-1].states
        for move in candidate.variation:
            yield self._notation.coordinates(take_rows(states, 0), move)
            states = self._step(states, move)
            if states.terminated[0]:
                return

    @property
    def _state(self) -> pgx.State:
        if not self._line:
            raise UserError("the last position was refused; send another")
        return take_rows(self._line[-1].states, 0)

    def _played(self, states: pgx.State, name: str) -> _Ply:
        """Returns the position after the move of that name.

        A client may play on past a draw or our move limit. The game then starts anew there.
        """
        _require_a_move(before := take_rows(states, 0))
        states = self._step(states, move := self._notation.parse(before, name))
        if states.terminated[0] or states._step_count[0] >= self._game.max_moves - _HORIZON:
            position = self._positions.write(take_rows(states, 0))
            return _Ply(name, NO_MOVE, self._game.starting_at(position))
        return _Ply(name, move, states)

    def _step(self, states: pgx.State, move: int) -> pgx.State:
        return jax.device_get(compiled_step(self._game, states, np.array([move], np.int32)))

    def _warmed_up(self, session: SearchSession) -> SearchSession:
        """Compiles a session on a position from text, like those of a client, and returns it.

        Its states come from a position as text, like those of a client.
        """
        position = self._positions.write(take_rows(first_state(self._game), 0))
        session.warm_up(self._game, jax.device_get(self._game.starting_at(position)))
        return session


def _require_a_move(state: pgx.State) -> None:
    if state.terminated:
        raise UserError("the game is over, since the side to move has no legal move")
