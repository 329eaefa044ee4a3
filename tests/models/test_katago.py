"""KataGo's networks, against what KataGo says of the same files and positions."""

import gzip
import runpy
import shutil
import tracemalloc

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.engine.goban import Goban
from alphazero_jax.games.go.coordinates import from_vertex
from alphazero_jax.models.convolution import convolve
from alphazero_jax.models.katago_file import VERSIONS
from alphazero_jax.models.winograd import winograd
from tests.helpers import FIXTURES, ROOT, SMALLEST, assert_trees_close
from tests.models.katago_writer import tiny_katago

AGREEMENT = runpy.run_path(str(ROOT / "experiments" / "katago_agreement.py"))
ANSWERS = FIXTURES / "katago_answers.npz"
RECORDED = 8, 15
needs_katago = pytest.mark.skipif(not shutil.which("katago"), reason="KataGo is not installed")


def positions(superko, size=7, games=3, every=4):
    """Random games, full of ladders, kos and stones that are alive or dead for good."""
    random, found = np.random.RandomState(0), []
    for komi in (7.5, 7, -2, 0.5, 6, 13)[:games]:
        goban = Goban.set_up(size, komi, (), superko=superko)
        for number in range(3 * size**2 // 2):
            points = np.flatnonzero(goban.legal_moves(goban.to_move)[:-1])
            has_passed = goban.record.moves[-1:] == (goban.pass_move,)
            passes = not len(points) or (random.rand() < 0.1 and not has_passed)
            if passes and has_passed:
                break
            found += [goban] * (number % every == 0)
            goban = goban.after(goban.to_move, size**2 if passes else int(random.choice(points)))
    return found


def special_positions():
    """A ban by superko alone, a double ko, and a handicap."""

    def played(vertices, stones=()):
        goban = Goban.set_up(7, 0.5, stones, superko=True)
        for vertex in vertices.split():
            goban = goban.after(goban.to_move, from_vertex(vertex, 7))
        return goban

    double_ko = "A1 B2 A2 D2 B3 C2 C3 C1 D3 pass E1 pass E2 pass A3"
    return [played("A2 C2 B2 D1 E5 A1 C1 B1 C1"), played(double_ko), played("D4", (16, 32))]


def stacked(answers):
    return {name: np.float32([each[name] for each in answers]) for name in answers[0]}


def cases(version):
    return positions(superko=True) + special_positions() if version > 8 else positions(False)


def assert_agree(ours, theirs):
    for name, values in ours.items():
        np.testing.assert_allclose(values, theirs[name], atol=2e-3 if name == "lead" else 1e-4)


@pytest.mark.parametrize("version", RECORDED)
def test_it_evaluates_as_katago_did(version, tmp_path):
    network = az.load_network(tiny_katago(tmp_path / "net.bin.gz", version))
    ours = stacked([AGREEMENT["ours"](network, goban) for goban in cases(version)])
    assert_agree(ours, {name: np.load(ANSWERS)[f"{version} {name}"] for name in ours})


@needs_katago
@pytest.mark.parametrize("version", RECORDED)
def test_the_recorded_answers_are_katagos(version, tmp_path):
    theirs = AGREEMENT["katagos"](tiny_katago(tmp_path / "net.bin.gz", version), cases(version))
    assert_agree(stacked(theirs), {n: np.load(ANSWERS)[f"{version} {n}"] for n in theirs[0]})


@needs_katago
@pytest.mark.thorough
@pytest.mark.parametrize("version", VERSIONS)
def test_every_version_evaluates_as_katago_does(version, tmp_path):
    path = tiny_katago(tmp_path / "net.bin.gz", version)
    gobans = positions(superko=version % 2 == 1, size=5 + version % 3 * 2, games=6, every=1)
    ours = [
        AGREEMENT["ours"](network, goban) for network in [az.load_network(path)] for goban in gobans
    ]
    assert_agree(stacked(ours), stacked(AGREEMENT["katagos"](path, gobans)))


@pytest.mark.parametrize("size", [5, 9, 19])
def test_winograds_convolution_is_the_plain_one(size):
    random = np.random.default_rng(0)
    boards, kernel = (np.float32(random.normal(size=s)) for s in ((2, size, size, 3), (3, 3, 3, 4)))
    found = jax.jit(winograd)(np.moveaxis(boards, 0, 2), kernel)
    np.testing.assert_allclose(np.moveaxis(found, 2, 0), convolve(boards, kernel), atol=2e-4)


def test_it_is_exported_whole_and_read_unpacked(tmp_path):
    path = tiny_katago(tmp_path / "net.bin.gz", 15)
    network = az.load_network(path)
    az.save_network(network, tmp_path / "ours.bin")
    (tmp_path / "unpacked.bin").write_bytes(gzip.decompress(path.read_bytes()))
    for name in ("ours.bin", "unpacked.bin"):
        assert az.load_network(tmp_path / name).config == network.config
        assert_trees_close(az.load_network(tmp_path / name).params, network.params)


@pytest.mark.thorough
def test_it_starts_a_run(tmp_path):
    path = tiny_katago(tmp_path / "net.bin.gz", 15)
    network = az.load_network(path)
    small = {name: value for name, value in SMALLEST.items() if not name.startswith("network.")}
    az.train(tmp_path / "run", small, game="go_5x5", initial_network=str(path), iterations=3)
    trained = az.load_network(tmp_path / "run")
    changes = jax.tree.map(lambda a, b: np.abs(a - b).max(), trained.params, network.params)
    assert trained.config == network.config
    assert 0 < max(jax.tree.leaves(changes)) < 0.05


@pytest.mark.parametrize(
    ("made", "message"),
    [
        ({"version": 7}, "of version 7; we read versions 8 to 16"),
        ({"version": 17}, "of version 17"),
        ({"version": 15, "people": 1}, "imitates people"),
        ({"version": 15, "activation": "SILU"}, "activation ACTIVATION_SILU"),
        ({"version": 15, "block": "transformer_ffn_block"}, "kind transformer_ffn_block"),
    ],
)
def test_what_we_do_not_know_is_refused_by_name(made, message, tmp_path):
    with pytest.raises(az.UserError, match=message):
        az.load_network(tiny_katago(tmp_path / "net.bin.gz", **made))


def test_a_damaged_or_foreign_file_gets_one_line_in_little_memory(tmp_path):
    path = tiny_katago(tmp_path / "net.bin.gz", 15)
    packed = path.read_bytes()
    plain = gzip.decompress(packed)
    huge = plain.replace(b"conv\n3\n3\n22\n8\n", b"conv\n99999\n99999\n22\n8\n")
    unfit = plain.replace(b"conv\n1\n1\n8\n4\n", b"conv\n1\n1\n4\n8\n", 1)
    foreign = b"", b"\0" * 2**26, b" " * 2**26, b"1\n0.5 0.25\n", huge, unfit, plain + b"more"
    files = [gzip.compress(content, compresslevel=1) for content in foreign]
    files += [packed[:cut] for cut in (2, 100, len(packed) // 2, len(packed) - 4)]
    files.append(packed[:-8] + bytes(8))  # Its checksum is wrong.
    az.load_network(path)
    tracemalloc.start()
    for content in files:
        path.write_bytes(content)
        with pytest.raises(az.UserError, match=r"^[^\n]*KataGo network[^\n]*$"):
            az.load_network(path)
    assert tracemalloc.get_traced_memory()[1] < 2**24
    tracemalloc.stop()
