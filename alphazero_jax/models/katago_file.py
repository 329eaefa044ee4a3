"""Reads KataGo's `.bin.gz` files: words that describe each layer, and its weights in between."""

import gzip
import math
import re
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from alphazero_jax.errors import UserError
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.games.go.katago_planes import PLANES, SCALARS
from alphazero_jax.models.katago import LEAD_UNIT, MOST_CHANNELS, KataGo
from alphazero_jax.models.model import Network

VERSIONS = range(8, 17)
MOST_WEIGHTS = 2**28
MOST_BLOCKS = 256
_LONGEST_WORD = 256
_LEAD = 2  # Its place among the outputs on the score.
_ACTIVATIONS = {"ACTIVATION_RELU": "relu", "ACTIVATION_MISH": "mish"}


class _Unknown(Exception):
    """An error about something that KataGo may well read, and we do not."""


def is_katago_file(path: Path) -> bool:
    """Returns whether a file looks like one of KataGo's networks.

    A browser may have unpacked it. Our own files have a brace after eight bytes.
    """
    with path.open("rb") as file:
        start = file.read(9)
    return start[:2] == b"\x1f\x8b" or (path.suffix == ".bin" and start[8:] != b"{")


def read_katago(path: Path) -> Network:
    opener: Any = open if path.suffix == ".bin" else gzip.open
    try:
        with opener(path, "rb") as stream:
            network = _Reader(stream).network()
    except _Unknown as what:
        known = f"we read versions {VERSIONS[0]} to {VERSIONS[-1]} from .bin.gz files"
        raise UserError(f"{path} is a KataGo network {what}; {known}") from None
    except EOFError:
        raise UserError(f"{path} ends too soon for a KataGo network; download it again") from None
    except (ValueError, IndexError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is damaged or not a KataGo network; name another") from error
    return network


class _Reader:
    """A reader of KataGo's file format.

    Each method reads one part, and adds its weights to `layers` as `KataGoNet` has them.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.weights = 0
        self.version = 0
        self.layers: list[dict[str, np.ndarray]] = []
        self.activations: set[str] = set()

    def network(self) -> Network:
        lead_unit = self.header()
        settings = self.trunk() | self.policy_head() | self.value_head(lead_unit)
        if self.stream.read(_LONGEST_WORD).strip():  # At its end, gzip checks the whole.
            raise ValueError("more follows the last layer")
        if len(self.activations) > 1:
            raise _Unknown("with several kinds of activation")
        params = {f"layer_{number}": layer for number, layer in enumerate(self.layers)}
        model = KataGo(**settings, activation=self.activations.pop())
        network = Network(model, "go_19x19", {"params": params})
        if not network.fits(GoGame()):
            raise ValueError("the layers do not fit together")
        return network

    def header(self) -> float:
        """Returns the points in one unit of its lead."""
        _, self.version, *inputs = self.word(), *self.numbers(3)
        if self.version not in VERSIONS:
            raise _Unknown(f"of version {self.version}")
        if inputs != [PLANES, SCALARS]:
            raise ValueError("other inputs")
        units = [float(self.word()) for _ in range(7)] if self.version >= 13 else [LEAD_UNIT] * 7
        if self.version >= 15:
            has_metadata, *reserved = self.numbers(8)
            if has_metadata or any(reserved):
                raise _Unknown("that imitates people" if has_metadata else "with later options")
        return units[3]

    def trunk(self) -> dict[str, Any]:
        _, count, channels, *_ = self.word(), *self.numbers(6)
        if self.version >= 15 and any(self.numbers(6)):
            raise _Unknown("with later options")
        stem = self.convolution()[0]
        self.matrix()
        blocks = self.blocks(count, is_nested=False)
        self.norm()
        return {"channels": channels, "stem": stem, "trunk": blocks}

    def blocks(self, count: int, *, is_nested: bool) -> str:
        if not 1 <= count <= MOST_BLOCKS:
            raise ValueError("too many blocks")
        return ",".join(self.block(is_nested=is_nested) for _ in range(count))

    def block(self, *, is_nested: bool) -> str:
        kind = self.word()
        _ = self.word()
        is_bottleneck = kind == "nested_bottleneck_block" and not is_nested
        if not (is_bottleneck or kind in ("ordinary_block", "gpool_block")):
            raise _Unknown(f"with a block of the kind {kind}")
        (count,) = self.numbers(1) if is_bottleneck else (0,)
        self.norm()
        text = str(self.convolution()[-1])
        if is_bottleneck:
            text += f"({self.blocks(count, is_nested=True)})"
        elif kind == "gpool_block":
            text += f"+{self.pooling()}"
        self.norm()
        self.convolution()
        return text

    def pooling(self) -> int:
        channels = self.convolution()[-1]
        self.norm()
        self.matrix()
        return channels

    def policy_head(self) -> dict[str, Any]:
        """Keeps the plain policy, which is the first of up to four."""
        self.word()
        found = {"policy_channels": self.convolution()[-1], "pooled_channels": self.pooling()}
        self.norm()
        self.convolution()
        self.keep(0)
        if self.version >= 15:
            found["pass_channels"] = self.matrix(has_bias=True)
            self.activation()
        self.matrix()
        self.keep(0)
        return found

    def value_head(self, lead_unit: float) -> dict[str, Any]:
        self.word()
        channels = self.convolution()[-1]
        self.norm()
        units = self.matrix(has_bias=True)
        self.activation()
        self.matrix(has_bias=True)
        self.matrix(has_bias=True)
        self.keep(_LEAD, lead_unit / LEAD_UNIT)
        self.convolution()
        return {"value_channels": channels, "value_units": units}

    def convolution(self) -> list[int]:
        _, *shape, rows_apart, columns_apart = self.word(), *self.numbers(6)
        if (rows_apart, columns_apart) != (1, 1):
            raise _Unknown("with dilated convolutions")
        kernel = self.floats(*shape)
        self.layers.append({"kernel": kernel[0, 0] if shape[:2] == [1, 1] else kernel})
        return shape

    def matrix(self, *, has_bias: bool = False) -> int:
        _, inputs, outputs = self.word(), *self.numbers(2)
        self.layers.append({"kernel": self.floats(inputs, outputs)})
        if has_bias:
            self.word()
            self.layers[-1]["bias"] = self.floats(*self.numbers(1))
        return outputs

    def norm(self) -> None:
        """Reads a batch norm and the activation after it."""
        _, channels, epsilon = self.word(), *self.numbers(1), float(self.word())
        has_scale, has_bias = self.numbers(2)
        mean = self.floats(channels)
        variance = self.floats(channels) + epsilon
        if not (variance > 0).all():
            raise ValueError("a variance is not positive")
        scale = (self.floats(channels) if has_scale else 1) / np.sqrt(variance)
        bias = (self.floats(channels) if has_bias else 0) - mean * scale
        self.layers.append({"scale": scale, "bias": bias})
        self.activation()

    def activation(self) -> None:
        self.word()
        kind = self.word() if self.version >= 11 else "ACTIVATION_RELU"
        if kind not in _ACTIVATIONS:
            raise _Unknown(f"with the activation {kind}")
        self.activations.add(_ACTIVATIONS[kind])

    def keep(self, output: int, factor: float = 1.0) -> None:
        """Leaves the last layer with that output alone."""
        self.layers[-1] = {name: a[..., [output]] * factor for name, a in self.layers[-1].items()}

    def floats(self, *shape: int) -> np.ndarray:
        count = math.prod(shape)
        self.weights += count
        if not 0 < count <= 9 * MOST_CHANNELS**2 or self.weights > MOST_WEIGHTS:
            raise _Unknown(f"with an empty layer or over {MOST_WEIGHTS:,} weights")
        if self.first_byte() + self.exactly(4) != b"@BIN@":
            raise _Unknown("whose weights are not binary")
        found = np.frombuffer(self.exactly(4 * count), "<f4").reshape(shape)
        if not np.isfinite(found).all():
            raise ValueError("the weights are not finite")
        return found

    def numbers(self, count: int) -> list[int]:
        words = [self.word() for _ in range(count)]
        if not all(re.fullmatch("[0-9]{1,9}", word) for word in words):
            raise ValueError("not a count")
        return list(map(int, words))

    def word(self) -> str:
        word = self.first_byte()
        while not (byte := self.exactly(1)).isspace():
            word += byte
            if len(word) > _LONGEST_WORD or not b"!" <= byte <= b"~":
                raise ValueError("not a word")
        return word.decode("ascii")

    def first_byte(self) -> bytes:
        for _ in range(_LONGEST_WORD):
            if not (byte := self.exactly(1)).isspace():
                return byte
        raise ValueError("nothing but spaces")

    def exactly(self, count: int) -> bytes:
        content = self.stream.read(count)
        if len(content) < count:
            raise EOFError
        return content
