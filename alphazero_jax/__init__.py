"""The AlphaGo line in pure-functional JAX. Its public names are those of `__init__.pyi`.

Names load on first use: importing pgx starts JAX's backend, which must wait for `start_runtime`.
"""

import lazy_loader

from alphazero_jax.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
