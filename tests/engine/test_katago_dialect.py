"""KataGo's commands, against its own replies and as Sabaki and Lizzie read them."""

import json
import re
import shutil
import subprocess

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.engine.analysis_info import of_tree
from tests.engine.talking import TIMED, engine
from tests.engine.test_games import in_turn
from tests.helpers import POOLED, ROOT
from tests.models.katago_writer import tiny_katago

WALLS = f"clear_board / komi -10 / {in_turn('C1 D1 C2 D2 C3 D3 C4 D4 C5 D5')}"
RULE_CHANGES = [
    *(f"kata-set-rules {name}" for name in ("japanese", "Korean", "chinese", "chinese-ogs")),
    *(f"kata-set-rules {name}" for name in ("aga", "new-zealand", "tromp-taylor")),
    'kata-set-rules {"ko": "SITUATIONAL", "whiteHandicapBonus": "N-1"}',
    *("kata-set-rule ko simple", "kata-set-rule suicide false"),
]


@pytest.fixture(scope="module")
def client():
    with engine("gumbel:net=go9,simulations=40,leaves=4") as shared:
        yield shared


def parsed(line):
    """Both clients split at `info` and read pairs up to `pv`. Lizzie splits off `ownership`."""
    line, _, owners = line.partition(" ownership ")
    line, _, root = line.partition(" rootInfo ")
    entries = [entry.partition(" pv ") for entry in re.split(r"\s*info\s+", line)[1:]]

    def pairs(text):
        return dict(zip(text.split()[::2], text.split()[1::2], strict=True))

    moves = [pairs(fields) | {"pv": pv.split()} for fields, _, pv in entries]
    return moves, pairs(root), list(map(float, owners.split()))


def test_lead_and_ownership_are_for_the_side_to_move(client):
    for color, sign in (("b", 1), ("w", -1)):
        asked = f"kata-genmove_analyze {color} 50 maxmoves 2 rootInfo true ownership true"
        _, *_, line, played = client.ask(f"{WALLS} / {asked} pvVisits false")[-1].splitlines()
        moves, root, owners = parsed(line)
        assert 1 <= len(moves) <= 2
        assert re.fullmatch(r"play \w+", played)
        assert moves[0]["pv"][0] == moves[0]["move"]
        assert sign * (float(moves[0]["winrate"]) - 0.5) > 0
        assert 5 < sign * float(moves[0]["scoreLead"]) < 25
        assert moves[0]["scoreLead"] == moves[0]["scoreMean"] == root["scoreLead"]
        assert int(root["visits"]) > 32
        assert len(owners) == 25
        assert min(sign * np.array(owners[1::5])) > 0 > max(sign * np.array(owners[4::5]))


def test_a_moves_lead_is_the_mean_of_the_positions_below_it():
    game, network = az.make_game("go_5x5"), az.load_network(POOLED)
    search = az.Search(simulations=24, game=game, network=network, keeps_leads=True)
    key = jax.random.key(0)
    decision = jax.jit(az.Search.decide)(search, key, game.start(key, 1))
    tree = jax.tree.map(lambda field: field[0], decision.tree)
    scores = np.asarray(jax.jit(search.own_evaluator())(network.params, key, tree.embeddings).score)
    children = np.asarray(tree.children_index)

    def below(node):
        others = (-lead for child in children[node] if child >= 0 for lead in below(child))
        return [scores[node], *others]

    expected = [-np.mean(below(child)) if child >= 0 else scores[0] for child in children[0]]
    found = jax.jit(of_tree)(search, tree, decision.move[0], np.ones(26, bool)).leads
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_analysis_streams_in_a_form_that_sabaki_reads():
    with engine(TIMED) as client:
        client.send("kata-analyze B 1")
        assert client.line() == "="
        line = client.line()
        client.send("name")
        client.reply()
        assert client.reply() == "= alphazero-jax"
    for entry in re.split(r"\s*info\s+", line)[1:]:  # It wants each to end in its variation.
        assert re.fullmatch(r"move \w+ visits \d+ .*winrate \d\.\d+ .* pv( [A-E]\d| pass)+", entry)


def test_reg_genmove_changes_nothing(client):
    before = client.run("clear_board / play b C3 / printsgf")
    move = client.run("reg_genmove w")
    assert client.run("printsgf") == before
    client.run(f"play w {move}")


def test_rules_are_set_by_name_or_by_field_and_those_we_lack_are_refused():
    with engine(size=None) as client:
        assert "Japanese rules" in client.run("kata-set-rules japanese / showboard")
        rules = client.run("kata-get-rules")
        assert json.loads(rules)["scoring"] == "TERRITORY"
        wrong = (
            "stone-scoring",
            "{",
            '{"hasButton":true}',
            '{"tax":"SEKI"}',
            '{"ko":[]}',
            '{"a":1}',
        )
        assert {client.ask(f"kata-set-rules {text}")[0][0] for text in wrong} == {"?"}
        assert client.run("kata-get-rules") == rules
        assert client.run(f"kgs-rules aga / kata-set-rules {rules} / kata-get-rules") == rules


@pytest.mark.skipif(not shutil.which("katago"), reason="KataGo is not installed")
def test_katago_replies_alike(client, tmp_path):
    analysis = "kata-genmove_analyze b 1000 rootInfo true ownership true"
    script = [*(line for change in RULE_CHANGES for line in (change, "kata-get-rules")), analysis]
    program = ["katago", "gtp", "-model", tiny_katago(tmp_path / "net.bin.gz", 8)]
    program += ["-config", ROOT / "experiments/katago.cfg", "-override-config", "maxVisits=9"]
    text = "\n".join(["boardsize 5", *script])
    said = subprocess.run(program, input=text, capture_output=True, text=True, check=True).stdout
    *theirs, their_analysis = (reply.strip() for reply in said.strip().split("\n\n")[1:])
    *ours, our_analysis = client.ask(" / ".join(["clear_board", *script]))[1:]
    assert ours == theirs
    (ours, our_root, our_owners), (theirs, their_root, their_owners) = (
        parsed(reply.splitlines()[-2]) for reply in (our_analysis, their_analysis)
    )
    assert list(ours[0]) == [name for name in theirs[0] if name in ours[0]]
    assert our_root.keys() <= their_root.keys()
    assert len(our_owners) == len(their_owners)
