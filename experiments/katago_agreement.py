"""Compares our evaluation of a KataGo network with `kata-raw-nn`, on positions of real games.

    python experiments/katago_agreement.py NETWORK.bin.gz POSITIONS RECORDS...

It takes that many positions from each collection, five to a game, and alternates the ko rules.
"""

import itertools
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

import alphazero_jax as az
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.positions import state_of
from alphazero_jax.games.go.coordinates import to_vertex
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.search.evaluators import NetworkEvaluator

CONFIG = str(Path(__file__).with_name("katago.cfg"))
Answer = dict[str, np.ndarray]
_evaluate = jax.jit(lambda evaluator, *arguments: evaluator(*arguments), static_argnums=0)


def katagos(network: Path, gobans: list[Goban]) -> list[Answer]:
    """Returns its policy, and the mover's win rate, lead and ownership."""
    commands = []
    for goban in gobans:
        commands += [f"boardsize {goban.size}", "clear_board", f"komi {goban.komi}"]
        commands.append(f"kata-set-rule ko {'POSITIONAL' if goban.superko else 'SIMPLE'}")
        if stones := [to_vertex(point, goban.size) for point in goban.record.black_stones]:
            commands.append(f"set_free_handicap {' '.join(stones)}")
        commands += [f"play {'bw'[c]} {to_vertex(move, goban.size)}" for c, move in goban.turns]
        commands.append("kata-raw-nn 0")
    more = "rootPolicyOptimism=0,friendlyPassOk=false,whiteHandicapBonus=0"
    program = ["katago", "gtp", "-model", str(network), "-config", CONFIG, "-override-config", more]
    said = subprocess.run(
        program, input="\n".join(commands), capture_output=True, text=True, check=True
    ).stdout
    assert "?" not in said, said[said.index("?") :][:200]
    return list(map(_parsed, said.split("= symmetry")[1:], gobans))


def _parsed(reply: str, goban: Goban) -> Answer:
    words = reply.split()
    sign = 2 * goban.to_move - 1

    def read(name: str, count: int = 1) -> np.ndarray:
        return np.nan_to_num(np.array(words[words.index(name) + 1 :][:count], float))

    return {
        "policy": np.append(read("policy", goban.size**2), read("policyPass")),
        "win rate": (1 + sign * (read("whiteWin") - read("whiteLoss"))) / 2,
        "ownership": sign * read("whiteOwnership", goban.size**2),
        "lead": sign * read("whiteLead"),
    }


def ours(network: az.Network, goban: Goban) -> Answer:
    game = GoGame(size=goban.size, ko="superko" if goban.superko else "simple")
    legal = goban.legal_moves(goban.to_move)
    states = state_of(game, goban, goban.to_move, legal).replace(legal_action_mask=legal[None])
    # A batch as large as a search's, since a small one takes another convolution.
    states = jax.tree.map(lambda field: np.repeat(field, 1 + 500 // goban.size**2, axis=0), states)
    evaluator = NetworkEvaluator(network.config, game)
    found = _evaluate(evaluator, network.params, jax.random.key(0), states)
    return {
        "policy": np.asarray(jax.nn.softmax(found.logits[0])),
        "win rate": (1 + np.asarray(found.value[:1])) / 2,
        "ownership": np.asarray(found.ownership[0]),
        "lead": np.asarray(found.score[:1]),
    }


def positions(records: str, count: int) -> list[Goban]:
    random = np.random.default_rng(0)
    gobans = []
    games = (reading.record for reading in az.read_records(records) if reading.record)
    usable = (
        game
        for game in games
        if game.size in (9, 19) and len(game.moves) > 20 and len(game.black_stones) == game.handicap
    )
    for number, game in enumerate(itertools.islice(usable, 0, count, 5)):
        whole = Goban.replaying(game, superko=bool(number % 2))
        passes = (n for n, move in enumerate(game.moves, 1) if move == whole.pass_move)
        last = next(passes, len(game.moves))
        gobans += [whole.until(moves) for moves in (*random.integers(last, size=4), last)]
    return gobans


if __name__ == "__main__":
    path, count, *collections = sys.argv[1:]
    network = jax.device_put(az.load_network(path))
    for records in collections:
        gobans = positions(records, int(count))
        pairs = zip([ours(network, g) for g in gobans], katagos(Path(path), gobans), strict=True)
        gaps = [{name: np.abs(a[name] - b[name]).max() for name in a} for a, b in pairs]
        print(f"{records}: {len(gaps)} positions of sizes {sorted({g.size for g in gobans})}")
        for name in gaps[0]:
            print(f"  {name}: largest difference {max(gap[name] for gap in gaps):.6f}")
