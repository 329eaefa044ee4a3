"""The settings that an exported network carries."""

from dataclasses import dataclass

from alphazero_jax.settings import Settings, setting

TOWERS = ("dual_res", "sep_res", "dual_conv", "sep_conv")


@dataclass(frozen=True)
class NetworkConfig(Settings):
    """A network's architecture, its inputs and the moves that it considers."""

    architecture: str = setting(
        "resnet_v2",
        "resnet_v2 is pgx's example, and pooled plays Go on any size. AlphaGo Zero's dual_res, "
        "sep_res, dual_conv and sep_conv have one tower or two, residual or plain. alphago is that "
        "recipe's set of policies and value network.",
        choices=("resnet_v2", "pooled", *TOWERS, "alphago"),
    )
    blocks: int = setting(6, "Blocks after the first convolution.", low=1, high=256)
    channels: int = setting(128, "Channels in each block.", low=1, high=4096)
    pooling_every: int = setting(
        0, "Every n-th block of a pooled network has a global-pooling bias; 0 for none.", low=0
    )
    planes: str = setting(
        "observation",
        "observation is the game's own. Go also has zero, the papers' 17; tactical, which is "
        "16 with liberties, ko and eyes; and alphago, that paper's 49.",
        choices=("observation", "zero", "tactical", "alphago"),
    )
    komi_input: bool = setting(False, "Give the network the komi.")
    mask_eyes: bool = setting(False, "Never consider filling one's own true eye.")
    pass_after: float = setting(
        0.0,
        "Consider a first pass only after this many moves per board point; 0 for always.",
        low=0,
        high=2,
    )
    square_slots: int = setting(69_338, "alphago: weights for 3x3 patterns.", low=1, high=2**23)
    diamond_slots: int = setting(
        32_207, "alphago: weights for each kind of diamond pattern.", low=1, high=2**23
    )
