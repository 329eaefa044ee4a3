import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.games.go.coordinates import from_vertex, to_vertex
from alphazero_jax.models.forms import Convolved, Summed
from alphazero_jax.models.isotropic import Isotropic
from alphazero_jax.models.shapes import shape_codes, shape_flags, shape_numbers
from alphazero_jax.models.spreading import FAR, spread
from tests.helpers import assert_trees_close, batch_of, play

GAME = az.make_game("go_5x5")
MODEL = Isotropic(blocks=2, channels=8, pooling_every=2, far=4, planes="chains", komi_input=True)


@pytest.mark.parametrize("form", [Summed("float32"), Convolved("float32")], ids=str)
def test_the_convolution_and_its_gradients_equal_a_3x3_kernel_and_a_sum_over_chains(form):
    random = np.random.default_rng(0)
    features, matrix = np.float32(random.normal(size=(5, 5, 2, 3))), random.normal(size=(12, 4))
    labels, occupied = random.integers(0, 6, (5, 5, 2)), np.ones((5, 5, 2), bool)
    occupied[labels == 0] = False

    def plain(features, matrix):
        own, side, corner, chain = (
            matrix.reshape(4, 3, 4) * np.array([1, 0.4, 0.4, 1])[:, None, None]
        )
        kernel = jnp.array([[corner, side, corner], [side, own, side], [corner, side, corner]])
        layout = ("HWNC", "HWIO", "HWNC")
        near = jax.lax.conv_general_dilated(features, kernel, (1, 1), "SAME", None, None, layout)
        same = labels[:, :, None, None] == labels
        weights = same * (occupied / np.sqrt(same.sum(axis=(2, 3))))[:, :, None, None]
        return near + jnp.einsum("yxijb,ijbc->yxbc", weights, features) @ chain

    def ours(features, matrix):
        given = (jnp.moveaxis(each, 2, form.batch_axis) for each in (features, labels, occupied))
        features, *chains = given
        return form.convolve(features, form.chains(*chains), matrix, None, jnp.zeros(4))

    def gradients(function):
        loss = jax.value_and_grad(lambda *given: jnp.sin(function(*given)).sum(), argnums=(0, 1))
        return jax.jit(loss)(features, matrix)

    assert_trees_close(gradients(ours), gradients(plain), atol=1e-3)


def test_the_far_rings_are_the_jumps_and_the_knights_moves():
    rows, columns = np.indices((7, 7))
    apart = (rows - 1) ** 2 + (columns - 3) ** 2
    seen = spread(FAR, np.float32(apart == 0)[..., None, None], None)[:, :, 0]
    np.testing.assert_array_equal(seen > 0, np.stack([apart == 4, apart == 5], axis=-1))
    with pytest.raises(az.UserError, match="far must be at most the 8 channels"):
        dataclasses.replace(MODEL, far=9)


def test_there_are_as_many_shapes_as_burnside_counts():
    middle = (3**8 + 3**4 + 2 * 3**2 + 4 * 3**5) // 8
    edge, corner = (3**5 + 3**3) // 2, (3**3 + 3**2) // 2
    assert len(shape_codes()[1]) == middle + edge + corner


@pytest.fixture(scope="module")
def judge():
    random = np.random.default_rng(0)
    shapes = MODEL.param_shapes(GAME)
    params = jax.tree.map(lambda x: np.float32(random.normal(0, 0.17, x.shape)), shapes)
    moves = [from_vertex(vertex, 5) for vertex in ("B3", "C2", "B4", "D2", "C4", "A3", "E5")]
    games = [" ".join(to_vertex(m, 5) for m in np.argsort(s)[moves]) for s in GAME.symmetries]
    states = batch_of(*(play(GAME.env, vertices) for vertices in games))
    return lambda model=MODEL, **how: jax.jit(az.NetworkEvaluator(model, GAME, **how))(
        params, jax.random.key(0), states
    )


def test_every_symmetry_is_judged_alike(judge):
    plain = judge()
    back = np.take_along_axis(np.asarray(plain.logits), np.argsort(GAME.symmetries), axis=1)
    assert np.std(plain.ownership[0]) > 0.05
    np.testing.assert_allclose(back, back[[0] * 8], atol=1e-4)
    np.testing.assert_allclose(plain.score, plain.score[0], atol=1e-3)
    assert_trees_close(judge(random_symmetry=True), plain, atol=1e-3)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_changes_the_judgement_only_a_little(judge, dtype):
    error = np.abs(judge(MODEL.in_dtype(dtype)).ownership - judge().ownership).max()
    assert 1e-5 < error < 0.03


def test_positions_are_judged_alike_in_groups(judge, monkeypatch):
    at_once = judge()
    monkeypatch.setattr(Isotropic, "cached_batch", lambda *_: 3)
    assert_trees_close(judge(dataclasses.replace(MODEL, pass_after=2e-9)), at_once, atol=1e-4)


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-3), ("float16", 0.03)])
def test_an_accelerators_form_judges_alike(judge, dtype, error):
    found = judge(dataclasses.replace(MODEL, form=Convolved, dtype=dtype))
    expected = judge()
    assert_trees_close(found.ownership, expected.ownership, atol=error)
    assert_trees_close(found, expected, atol=10 * error)


def test_an_accelerators_form_gives_a_bundled_network_the_same_gradient():
    network = az.load_network("go9")
    inputs = network.config.encode(GAME, GAME.after("B3 C2 B4 D2 C4 A3 E5"))

    def gradient(form):
        def loss(params):
            found = dataclasses.replace(network.config, form=form).apply(GAME, params, inputs)
            return jnp.sin(found.logits).sum() + found.value.sum() + found.score.sum()

        return jax.jit(jax.grad(loss))(network.params)

    assert_trees_close(gradient(Convolved), gradient(Summed), atol=2e-3, rtol=1e-3)


def test_a_tpu_finds_the_same_shapes_without_gathers_or_scatters():
    stones = np.random.default_rng(0).integers(0, 3, (5, 5, 8))
    np.testing.assert_array_equal(shape_flags(stones).argmax(axis=-1), shape_numbers(stones))

    def loss(params, inputs):
        return MODEL.apply(GAME, params, inputs).ownership.sum()

    traced = jax.jit(jax.grad(loss)).trace(MODEL.param_shapes(GAME), MODEL.input_shapes(GAME))
    on_a_cpu, on_a_tpu = (traced.lower(lowering_platforms=(p,)).as_text() for p in ("cpu", "tpu"))
    assert (bool(re.search("gather|scatter", on_a_cpu)), "convolution" in on_a_cpu) == (True, False)
    assert (bool(re.search("gather|scatter", on_a_tpu)), "convolution" in on_a_tpu) == (False, True)
