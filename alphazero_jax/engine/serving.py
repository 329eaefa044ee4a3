"""Starts the engine. JAX's libraries load in a thread, so that `name` is answered at once."""

import concurrent.futures
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, BinaryIO

import alphazero_jax
from alphazero_jax.engine.config import EngineConfig
from alphazero_jax.errors import checks_arguments
from alphazero_jax.protocols.gtp_server import Handler, call, parse, serve
from alphazero_jax.protocols.inbox import Inbox

if TYPE_CHECKING:
    from alphazero_jax.engine.commands import Commands
    from alphazero_jax.models.model import Network
    from alphazero_jax.search.players import Player

_GO_COMMANDS = """
    boardsize clear_board komi play genmove undo showboard loadsgf printsgf final_score
    final_status_list fixed_handicap place_free_handicap set_free_handicap time_settings time_left
    lz-analyze lz-genmove_analyze kgs-genmove_cleanup kgs-time_settings kgs-rules kgs-game_over
    gogui-analyze_commands az-ownership reg_genmove kata-analyze kata-genmove_analyze
    kata-get-rules kata-set-rules kata-set-rule
"""


@checks_arguments
def serve_gtp(
    source: BinaryIO,
    sink: BinaryIO,
    player: "str | Player | Network | None" = None,
    settings: Mapping[str, object] | None = None,
) -> None:
    """Reads GTP commands from `source` and answers to `sink`, until `quit` or the end of input.

    Args:
        source: a stream of bytes, such as `sys.stdin.buffer`.
        sink: a stream that gets the replies alone.
        player: as in a match; by default a search with `go9`, or from 15x15 up with `go19`.
        settings: values by the names of the `gtp` command's flags, such as `{"ponder": True}`.

    Raises:
        UserError: if a setting is wrong, or as soon as the player proves to be.
    """
    config = EngineConfig().updated(settings or {})
    inbox = Inbox(source, parse)
    with concurrent.futures.ThreadPoolExecutor(1) as worker:

        def load() -> "Commands":
            from alphazero_jax.engine.commands import Commands
            from alphazero_jax.engine.engine import GoEngine

            with inbox.closed_on_error():
                return Commands(GoEngine(player, config, inbox, worker))

        def run(name: str, *words: str) -> Any:
            return call(getattr(loading.result(), name.replace("-", "_")), words)

        def on_idle() -> None:
            if loading.done():
                loading.result().engine.ponder()

        loading = worker.submit(load)
        handlers: dict[str, Handler] = {
            "name": lambda: config.gtp_name,
            "version": lambda: config.gtp_version or alphazero_jax.__version__,
            **{name: functools.partial(run, name) for name in _GO_COMMANDS.split()},
        }
        try:
            serve(handlers, inbox, sink, on_idle)
        finally:
            inbox.close()
            loading.result().engine.close()
