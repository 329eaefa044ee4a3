"""Players from their text form, `KIND[:key=value,...]`."""

import dataclasses
import functools
import os
import shlex
import shutil
from collections.abc import Mapping
from typing import Any

import jax

from alphazero_jax.config.search import (
    MAX_SIMULATIONS,
    RULES,
    DarkforestConfig,
    MixtureConfig,
    SearchConfig,
)
from alphazero_jax.errors import UserError, about, unknown
from alphazero_jax.networks.network import Network
from alphazero_jax.play.alphago import alphago_player
from alphazero_jax.play.darkforest import darkforest_player
from alphazero_jax.play.engines import Engine, gnugo
from alphazero_jax.play.entrants import Entrant
from alphazero_jax.play.players import RandomPlayer, policy_player, search_player
from alphazero_jax.recipes.rule_files import load_rule_class, make_own_rule, rule_keys
from alphazero_jax.search.rules.catalogue import rule_settings
from alphazero_jax.search.rules.rule import Rule
from alphazero_jax.settings import Setting, describe

SEARCH_KINDS = (*RULES, "search", "alphago", "darkforest")
NETWORK_KINDS = ("policy", "puct", "gumbel", "alphago", "darkforest")
"""Those that need a network. The other searches use random playouts without one."""

_BUDGET_KEYS = ("net", "prior", "simulations", "seconds", "leaves")
_TREE_KEYS = (
    *_BUDGET_KEYS,
    *("virtual_loss", "reuse_tree", "threshold", "nodes", "loop", "random_symmetry"),
    *("temperature", "temperature_moves"),
)
_KEYS = {
    "random": (),
    "policy": ("net", "prior", "temperature"),
    **{rule: (*_TREE_KEYS, *rule_settings(rule)) for rule in RULES},
    "gumbel": (*_TREE_KEYS, *rule_settings("gumbel"), "objective"),
    "flat_mc": _BUDGET_KEYS,
    "search": (*_TREE_KEYS, "rule"),
    "alphago": (
        *(key for key in _TREE_KEYS if key != "loop"),
        *("exploration", "unvisited", "reduction", *describe(MixtureConfig)),
    ),
    "darkforest": (
        *(key for key in _TREE_KEYS if key != "loop"),
        *("exploration", *describe(DarkforestConfig)),
    ),
    "gnugo": ("level",),
    "gtp": ("command",),
}
_ALPHAGO = SearchConfig(
    rule="puct",
    paper="alphago",
    leaves=4,
    virtual_loss=3,
    threshold=1,
    reuse_tree=True,
    random_symmetry=True,
)
_DARKFOREST = {
    "uct": (
        DarkforestConfig(search="uct", top=3, noise=0.05, hurried=0),
        SearchConfig(rule="uct", exploration=0.4, leaves=4, virtual_loss=0, reuse_tree=True),
    ),
    "puct": (
        DarkforestConfig(),
        SearchConfig(rule="puct", exploration=5, leaves=4, reuse_tree=True),
    ),
}
_PRIOR = Setting("Which of AlphaGo's policy networks.", choices=("supervised", "reinforced"))
_LEVEL = Setting("GNU Go's strength.", low=0, high=10, kind=int)
SECONDS = Setting("The machine's time per move.", low=1e-6, high=3600, kind=float)
# More simulations per second than any search makes. A timed player's tree has room for them.
_FASTEST_CORE, _FASTEST_CORE_WITHOUT_NETWORK, _FASTEST_ACCELERATOR = 20_000, 80_000, 2_000_000


@dataclasses.dataclass(frozen=True)
class PlayerSpec:
    """A checked player, whose network is not loaded yet.

    Attributes:
        kind: the word before the colon.
        net: where its network is, if it has one.
        search: its search keys. With `seconds`, the simulations are the most that it may use.
        seconds: its time per move.
        rule: the user's rule of a `search` player.
        engine: the program of an outside engine.
        prior: which policy it takes from an AlphaGo network.
        own: the keys of `alphago` or of `darkforest` that no other search has.
    """

    kind: str
    net: str | None = None
    search: SearchConfig = SearchConfig()
    seconds: float | None = None
    rule: Rule | None = None
    engine: Engine | None = None
    prior: str = "supervised"
    own: MixtureConfig | DarkforestConfig | None = None

    def take_from(self, network: Network) -> Network:
        """Returns what the player uses of its network, or refuses one that lacks some of it."""
        parts = ["supervised"] if self.kind == "policy" else ["supervised", "value"]
        maker = (
            "darkforest" if self.kind == "darkforest" and self.prior == "supervised" else "alphago"
        )
        wanted = self.own.parts if self.own else parts
        return network.with_parts(wanted, self.prior, str(self.net), maker)

    def enter(self, name: str, network: Network | None) -> Entrant | Engine:
        """Returns the player as a match takes it."""
        if self.engine:
            return dataclasses.replace(self.engine, name=name)
        if self.kind == "random":
            return Entrant(name, lambda _: RandomPlayer())
        config, params = (
            (network.config, self.take_from(network).params) if network else (None, None)
        )
        if self.own and config:
            player: Any = alphago_player if self.kind == "alphago" else darkforest_player
            arguments = config, self.search, self.own
            return Entrant(name, lambda game: player(game, *arguments), params, self.seconds)
        if self.kind == "policy" and config:
            temperature = self.search.temperature
            return Entrant(name, lambda game: policy_player(game, config, temperature), params)
        make = functools.partial(search_player, network=config, search=self.search, rule=self.rule)
        return Entrant(name, make, params, self.seconds)


def parse_player(text: str) -> PlayerSpec:
    kind, keys = split_player(text)
    with about(f"player {text}"):
        return make_spec(kind, keys)


def split_player(text: str) -> tuple[str, dict[str, object]]:
    """Returns the kind and the keys, which are not checked yet."""
    kind, _, rest = text.partition(":")
    if kind not in _KEYS:
        raise unknown("player", kind, _KEYS)
    if kind == "gtp":
        return kind, {"command": rest}
    keys: dict[str, object] = {}
    with about(f"player {text}"):
        for item in filter(str.strip, rest.split(",")):
            name, equals, value = (part.strip() for part in item.partition("="))
            if not equals:
                raise UserError(f"{item!r} has no value; write key=value")
            if name in keys:
                raise UserError(f"{name} is given twice; keep one")
            keys[name] = value
    return kind, keys


def make_spec(kind: str, given: Mapping[str, object]) -> PlayerSpec:
    """Checks a kind's keys, given as values or as text."""
    keys, rule = dict(given), None
    if kind == "search":
        cls = load_rule_class(str(keys.pop("rule", "")))
        of_rule = {name: keys.pop(name) for name in rule_keys(cls) if name in keys}
        _require_known(keys, (*_KEYS[kind], *rule_keys(cls)))
        rule = make_own_rule(cls, of_rule)
    _require_known(keys, _KEYS[kind])
    if kind == "gtp":
        return PlayerSpec(kind, engine=Engine(kind, _command(str(keys["command"]))))
    if kind == "gnugo":
        return PlayerSpec(kind, engine=gnugo(kind, _LEVEL.checked("level", keys.get("level", 10))))

    net = str(keys.pop("net", "")) or None
    seconds = SECONDS.checked("seconds", keys.pop("seconds")) if "seconds" in keys else None
    if seconds:
        keys.setdefault("simulations", _most_simulations(seconds, has_network=bool(net)))
    prior = _PRIOR.checked("prior", keys.pop("prior", "supervised"))
    own, start = _own_keys(kind, keys)
    search = start.updated(keys | ({"rule": kind} if kind in RULES else {}))
    if search.loop == "mctx" and (seconds or rule):
        raise UserError("mctx's loop has no clock and runs only our own rules; set loop=linear")
    if kind in NETWORK_KINDS and not net:
        raise UserError(f"it needs a network, as in {kind}:net={'RUN' if own else 'go9'}")
    return PlayerSpec(kind, net, search, seconds, rule, prior=prior, own=own)


def _own_keys(kind: str, keys: dict[str, object]) -> tuple[Any, SearchConfig]:
    """Takes a paper's own keys out of `keys`. Returns them, and the search that it starts from."""
    own: Any
    if kind == "alphago":
        own, search = MixtureConfig(), _ALPHAGO
    elif kind == "darkforest":
        chosen = DarkforestConfig.checked({"search": keys.get("search", "puct")})
        own, search = _DARKFOREST[chosen["search"]]
    else:
        return None, SearchConfig()
    return own.updated({k: keys.pop(k) for k in describe(type(own)) if k in keys}), search


def _require_known(keys: Mapping[str, object], known: tuple[str, ...]) -> None:
    for name in keys:
        if name not in known:
            raise unknown("key", name, known)


def _most_simulations(seconds: float, has_network: bool) -> int:
    core = _FASTEST_CORE if has_network else _FASTEST_CORE_WITHOUT_NETWORK
    fastest = core if jax.default_backend() == "cpu" else _FASTEST_ACCELERATOR
    return min(max(round(seconds * fastest * jax.device_count()), 16), MAX_SIMULATIONS)


def _command(text: str) -> tuple[str, ...]:
    try:
        words = shlex.split(text)
    except ValueError:
        raise UserError("its command has an unclosed quote; close it") from None
    if not words:
        raise UserError("it needs a command line, as in 'gtp:gnugo --mode gtp'")
    program = shutil.which(os.path.expanduser(words[0]))
    if program is None:
        raise UserError(f"there is no program {words[0]!r}; install it or give its full path")
    return (program, *words[1:])
