"""Tiny networks with random weights, in files that KataGo itself reads."""

import gzip

import numpy as np

CHANNELS = 8


def tiny_katago(path, version, activation="MISH", block="ordinary_block", people=0):
    """From version 11 on, it has a nested bottleneck. `RandomState` never changes its numbers."""
    random, parts = np.random.RandomState(version), []

    def say(*words):
        parts.extend(f"{word}\n".encode() for word in words)

    def floats(values):
        parts.append(b"@BIN@" + np.asarray(values, "<f4").tobytes() + b"\n")

    def conv(side, inputs, outputs):
        say("conv", side, side, inputs, outputs, 1, 1)
        floats(random.randn(side**2 * inputs * outputs) / side / inputs**0.5)

    def matrix(inputs, outputs, *, bias=False):
        say("matrix", inputs, outputs)
        floats(random.randn(inputs * outputs) / inputs**0.5)
        if bias:
            say("bias", outputs)
            floats(random.randn(outputs) / 4)

    def activate():
        say("activation", *[f"ACTIVATION_{activation}"] * (version >= 11))

    def norm(channels):
        has_scale = random.randint(2)
        say("norm", channels, 0.01, has_scale, 1)
        for mean in (0, 1, *[1] * has_scale, 0):
            floats(mean + random.uniform(-0.3, 0.3, channels))
        activate()

    def residual(channels, hidden, pooled=0):
        say("gpool_block" if pooled else block, "block")
        norm(channels)
        conv(3, channels, hidden)
        if pooled:
            conv(3, channels, pooled)
            norm(pooled)
            matrix(3 * pooled, hidden)
        norm(hidden)
        conv(3, hidden, channels)

    say("tiny", version, 22, 19, *[20, 20, 20, 10, 40, 0.25, 150] * (version >= 13))
    say(*[people, *[0] * 7] * (version >= 15))
    say("trunk", 2 + (version >= 11), CHANNELS, CHANNELS, 5, 3, 3, *[0] * 6 * (version >= 15))
    conv(3 if version >= 11 else 5, 22, CHANNELS)
    matrix(19, CHANNELS)
    residual(CHANNELS, CHANNELS)
    if version >= 11:
        say("nested_bottleneck_block", "block", 2)
        norm(CHANNELS)
        conv(1, CHANNELS, 6)
        residual(6, 4, pooled=2)
        residual(6, 6)
        norm(6)
        conv(1, 6, CHANNELS)
    residual(CHANNELS, 5, pooled=3)
    norm(CHANNELS)

    policies = 4 if version >= 16 else 2 if version >= 12 else 1
    say("policy")
    conv(1, CHANNELS, 4)
    conv(1, CHANNELS, 3)
    norm(3)
    matrix(9, 4)
    norm(4)
    conv(1, 4, policies)
    if version >= 15:
        matrix(9, 4, bias=True)
        activate()
    matrix(4 if version >= 15 else 9, policies)

    say("value")
    conv(1, CHANNELS, 4)
    norm(4)
    matrix(12, 7, bias=True)
    activate()
    matrix(7, 3, bias=True)
    matrix(7, 6 if version >= 9 else 4, bias=True)
    conv(1, 4, 1)
    path.write_bytes(gzip.compress(b"".join(parts)))
    return path
