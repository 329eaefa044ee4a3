import jax
import jax.numpy as jnp
import numpy as np
import pgx
import pytest

import alphazero_jax as az

KEY, GAME = jax.random.key(0), az.make_game("tic_tac_toe")
VALUES = np.array([np.nan, 1.0, 0.0, 0.5, 0.5])  # The first move was not searched.


def archive_of_one_game(starts, copies):
    moves = jnp.tile(jnp.arange(9, dtype=jnp.int16), (copies, 1))
    archive, remember = starts.init(moves), jax.jit(starts.remember)
    for number, value in enumerate(VALUES[1:], start=1):
        each = (np.full(copies, x) for x in (number, value, number == 4))
        archive = remember(archive, moves, *each)
    return archive


@pytest.mark.parametrize(
    ("regret", "weights"), [(0, [0, 1, 1, 1, 1]), (1, [0, 0.5 / 4, 0.25 / 3, 0, 0])]
)
def test_positions_are_drawn_evenly_or_by_the_mean_squared_error_after_them(regret, weights):
    starts = az.Starts(share=1, regret=regret)
    _, lengths = jax.jit(starts.draw)(archive_of_one_game(starts, 4000), KEY)
    shares = np.bincount(lengths, minlength=5) / 4000
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.025)


def test_that_share_of_games_goes_on_from_earlier_ones_and_still_records_its_moves():
    selfplay = az.SelfPlay(games=256, moves=9, starts=az.Starts(share=0.5))
    play, player = jax.jit(selfplay.play), az.RandomPlayer(game=GAME)
    before, first = play(player, KEY, jax.jit(selfplay.start, static_argnums=0)(GAME, KEY))
    games, second = jax.device_get(play(player, jax.random.key(1), before))

    def later_starts(played):
        return played.state._step_count[:, 1:][played.discount[:, :-1] == 0]

    assert not later_starts(first).any()  # Nothing was stored yet.
    assert 0.35 < (later_starts(second) > 0).mean() < 0.52
    assert not second.state.terminated.any()
    env = pgx.make("tic_tac_toe")
    step = jax.jit(env.step)
    for row in range(32):
        state = env.init(KEY)
        for move in games.moves[row, : games.states._step_count[row]]:
            state = step(state, np.int32(move))
        np.testing.assert_array_equal(games.states.observation[row], state.observation)
    np.testing.assert_array_equal(second.sign, 1 - 2 * (second.state._step_count % 2))
