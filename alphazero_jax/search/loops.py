"""`TreeLoop`: the order in which a search's simulations go down a tree and back up."""

import abc
import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar

import mctx
from jax import Array

from alphazero_jax.config.settings import Settings
from alphazero_jax.search.tree import Expand

if TYPE_CHECKING:
    from alphazero_jax.search.search import Search


@dataclasses.dataclass(frozen=True)
class TreeLoop(Settings, abc.ABC):
    """The base of what runs a search's simulations. Subclass it with a `grow`.

    Attributes:
        is_incremental: whether `grow` takes an array of simulations, and may be called on a tree
            again. Clocks, engines and a rising budget need that.
        unread: the settings of a search that it has no use for.
    """

    name: ClassVar[str] = ""
    is_incremental: ClassVar[bool] = True
    unread: ClassVar[tuple[str, ...]] = ()

    def check(self, search: "Search") -> None:
        """Raises a `UserError` for a search that it cannot run."""

    @abc.abstractmethod
    def grow(
        self, search: "Search", expand: Expand, key: Array, trees: mctx.Tree, simulations: Any
    ) -> mctx.Tree:
        """Returns a batch of trees after `simulations` more.

        `expand(key, states, moves)` returns the `Leaf`s after a batch of moves, with their rewards
        and discounts.
        """
