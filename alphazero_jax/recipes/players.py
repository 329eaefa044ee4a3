"""Players from their text form, `KIND[:key=value,...]`. A kind may be `FILE.py:CLASS`."""

import dataclasses
import re
from collections.abc import Callable, Collection

import jax

from alphazero_jax.arena.engines import Engine
from alphazero_jax.errors import UserError, about, checks_arguments, unknown
from alphazero_jax.game_names import PROTOCOLS, names_code
from alphazero_jax.models.files import bundled_for
from alphazero_jax.models.model import Network
from alphazero_jax.options import Options
from alphazero_jax.papers.alphago import search as alphago
from alphazero_jax.papers.alphago.networks import with_reinforced_prior
from alphazero_jax.papers.catalogue import BACKUPS, RULES, load_network
from alphazero_jax.papers.darkforest import search as darkforest
from alphazero_jax.papers.fast.territory import ScoreSearch
from alphazero_jax.papers.katago import UtilitySearch
from alphazero_jax.papers.muzero.network import MuZero
from alphazero_jax.papers.muzero.search import LatentSearch
from alphazero_jax.recipes import auto
from alphazero_jax.recipes.engines import ENGINE_KINDS, build_engine
from alphazero_jax.runtime import has_accelerator
from alphazero_jax.search.backups import Backup
from alphazero_jax.search.players import Player, PolicyPlayer, RandomPlayer
from alphazero_jax.search.rules.rmcts import Rmcts
from alphazero_jax.search.rules.rule import Rule
from alphazero_jax.search.search import MAX_SIMULATIONS, Search
from alphazero_jax.settings import Setting, describe
from alphazero_jax.storage.user_code import load_class

SEARCH_KINDS = (*RULES, "auto", "search", "alphago", "darkforest")
NETWORK_KINDS = ("policy", *SEARCH_KINDS)
"""Those that can take a network."""
OBJECTIVE = Setting("Play for the result, or in Go for the score.", choices=("result", "score"))
_PAPERS = {"alphago": alphago.build_player, "darkforest": darkforest.build_player}
_PRIOR = Setting("Which of AlphaGo's policy networks.", choices=("supervised", "reinforced"))
_BACKUP = Setting("How values are backed up: auto, mean, recomputed, pruned, or FILE.py:CLASS.")
_UTILITY = Setting("In Go, add a bounded term in the lead to each result.", kind=bool)
_DYNAMICS = Setting("What MuZero searches: its model, or the game.", choices=("learned", "game"))
_OF_A_NETWORK = "random_symmetry", "uncertainty", "score_utility"
_COMMAND = re.compile(r"""^((?:'[^']*'|"[^"]*"|[^,])*)""")  # Up to a comma outside quotes.
_OWN_PLAYER = re.compile(r"(?P<source>(?:[^:]+\.py|__main__):\w+)(?:[:,](?P<keys>.*))?")
_TEXT = Setting("A name.", optional=True)
# More simulations per second than any search makes. A timed player's tree has room for them.
_FASTEST_CORE, _FASTEST_CORE_WITHOUT_NETWORK, _FASTEST_ACCELERATOR = 20_000, 80_000, 2_000_000


@checks_arguments
def make_player(text: str, network: Network | None = None) -> Player | Engine:
    """Returns the player of a text such as `puct:simulations=200`. `network` is its `net`."""
    kind, keys = split_player(text)
    with about(f"player {text}"):
        return build_player(kind, Options(keys), text, network)


@checks_arguments
def as_player(player: str | Player | Network) -> Player | Engine:
    """A network alone plays as `gumbel`, or as `policy` if it has no value."""
    if isinstance(player, Network):
        has_value = "value" in player.config.parts(player.params)
        return make_player("gumbel" if has_value else "policy", player)
    if isinstance(player, str):
        return make_player(player)
    name = player.name or type(getattr(player, "rule", player)).__name__
    if player.network and not player.evaluator:
        player.network.require_parts(player.needs, name)
    return player.replace(name=name)


def bundled_network(game: str) -> Network:
    """Returns our network for a game that has one."""
    path = bundled_for(game)
    assert path
    return load_network(path)


def bundled_player(game: str, keys: str) -> Player | Engine | None:
    """Returns `auto` with these keys and our network for a game, if we have one."""
    if not (path := bundled_for(game)):
        return None
    player = make_player(f"auto:{keys}", load_network(path))
    return dataclasses.replace(player, name=f"auto:net={path.stem},{keys}")


def split_player(text: str) -> tuple[str, dict[str, object]]:
    """Returns the kind and the keys, which are not checked yet."""
    kind, _, rest = text.partition(":")
    if own := _OWN_PLAYER.fullmatch(text):
        kind, rest = own["source"], own["keys"] or ""
    elif kind not in (kinds := ("random", *NETWORK_KINDS, *ENGINE_KINDS)):
        raise unknown("player", kind, kinds)
    if kind == "gtp":
        return kind, {"command": rest}
    keys: dict[str, object] = {}
    if kind in PROTOCOLS:
        _, keys["command"], rest = _COMMAND.split(rest, maxsplit=1)
    with about(f"player {text}"):
        for item in filter(str.strip, rest.split(",")):
            name, equals, value = (part.strip() for part in item.partition("="))
            if not equals:
                raise UserError(f"{item!r} has no value; write key=value")
            if name in keys:
                raise UserError(f"{name} is given twice; keep one")
            keys[name] = value
    return kind, keys


def build_player(
    kind: str,
    keys: Options,
    name: str,
    network: Network | None = None,
    optional: Collection[str] = (),
    load: Callable[..., Network] = load_network,
) -> Player | Engine:
    """Returns a kind of player. It refuses the keys that it has no use for, unless `optional`."""
    player: Player | Engine = RandomPlayer()
    if kind in ENGINE_KINDS:
        player = build_engine(kind, keys)
    elif kind != "random":
        keys.explain(["net"], "stands beside a network in memory")
        source = keys.read("net", _TEXT) if network is None else None
        network = load(source, keys.read("architecture", _TEXT)) if source else network
        if network and keys.read("prior", _PRIOR, "supervised") == "reinforced":
            network = with_reinforced_prior(network, source or name)
        player = _with_network(kind, keys, network)
        if player.network:
            player.network.require_parts(player.needs, source or "its network")
    keys.refuse_unread("key", optional)
    return dataclasses.replace(player, name=name)


def build_search(
    keys: Options, prefix: str, cls: type, rule: Rule, skip: Collection[str]
) -> Search:
    """A key that the rule has too is the rule's."""
    others = describe(Search).keys() - {"simulations", "seconds", "leaves"}
    unread = [*skip, *describe(type(rule)), *(() if rule.grows_tree else others)]
    if isinstance(rule, Rmcts):
        keys.explain([prefix + "virtual_loss"], "has no use in rmcts, where no simulation waits")
        unread.append("virtual_loss")
    if cls is not Search:
        lacked = (
            "the real game inside the tree" if cls is LatentSearch else f"{prefix}objective=result"
        )
        keys.explain([prefix + "score_utility"], f"needs {lacked}")
    elif rule.grows_tree and "score_utility" not in skip:
        cls = UtilitySearch if keys.read(prefix + "score_utility", _UTILITY, False) else Search
    backup = _backup(keys, prefix) if rule.grows_tree else None
    search: Search = keys.build(cls, prefix, skip=unread, rule=rule, backup=backup)
    return search


def _backup(keys: Options, prefix: str) -> Backup | None:
    name = keys.read(prefix + "backup", _BACKUP, "auto")
    if name not in ("auto", *BACKUPS) and not names_code(name):
        raise unknown(prefix + "backup", name, ("auto", *BACKUPS))
    return (
        None
        if name == "auto"
        else keys.build(BACKUPS.get(name) or load_class(name, Backup), prefix)
    )


def _with_network(kind: str, keys: Options, network: Network | None) -> Player:
    if network is None and kind in ("policy", "auto", "puct", "gumbel", *_PAPERS):
        example = "RUN" if kind in _PAPERS else "go9"
        raise UserError(f"it needs a network, as in {kind}:net={example}")
    if names_code(kind):
        own: Player = keys.build(load_class(kind, Player), network=network)
        return own
    if kind == "policy":
        return keys.build(PolicyPlayer, network=network)
    if seconds := describe(Search)["seconds"].checked("seconds", keys.get("seconds")):
        core = _FASTEST_CORE if network else _FASTEST_CORE_WITHOUT_NETWORK
        fastest = _FASTEST_ACCELERATOR if has_accelerator() else core
        most = round(seconds * fastest * jax.device_count())
        keys.preset["simulations"] = min(max(most, 16), MAX_SIMULATIONS)
    is_learned = _is_in_a_learned_model(keys, network)
    if is_learned and (kind in _PAPERS or keys.get("objective") == "score"):
        what = f"{kind}'s rollouts need" if kind in _PAPERS else "objective=score needs"
        raise UserError(f"{what} the real game inside the tree, not a learned model")
    if network and kind in _PAPERS:
        return _PAPERS[kind](keys, network)
    if network and kind == "auto":
        keys.preset |= auto.preset(network, keys.given, is_latent=is_learned)
        kind = "puct"
    if kind == "search" and ":" not in (keys.read("rule", _TEXT) or ""):
        raise UserError("it needs a rule's file and class, as in rule=my_rule.py:MyRule")
    rule = keys.build(RULES.get(kind) or load_class(keys.resolved["rule"], Rule))
    for_score = kind == "gumbel" and keys.read("objective", OBJECTIVE, "result") == "score"
    if network is None:
        keys.explain([*_OF_A_NETWORK, "prior", "architecture"], "needs a network")
    skip = () if network else _OF_A_NETWORK
    cls = ScoreSearch if for_score else LatentSearch if is_learned else Search
    return build_search(keys, "", cls, rule, skip).replace(network=network)


def _is_in_a_learned_model(keys: Options, network: Network | None) -> bool:
    keys.explain(["dynamics"], "needs a network of MuZero")
    has_model = network is not None and isinstance(network.config, MuZero)
    return has_model and keys.read("dynamics", _DYNAMICS, "learned") == "learned"
