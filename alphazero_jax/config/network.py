"""The settings that an exported network carries."""

from dataclasses import dataclass

from alphazero_jax.errors import UserError
from alphazero_jax.settings import Settings, setting

TOWERS = ("dual_res", "sep_res", "dual_conv", "sep_conv")


@dataclass(frozen=True)
class NetworkConfig(Settings):
    """A network's architecture, its inputs and the moves that it considers."""

    architecture: str = setting(
        "resnet_v2",
        "resnet_v2 is pgx's example. pooled plays Go on any size, as does isotropic, which is for "
        "Go alone. AlphaGo Zero's dual_res, sep_res, dual_conv and sep_conv have one tower or two, "
        "residual or plain. alphago and darkforest are those recipes' own.",
        choices=("resnet_v2", "pooled", "isotropic", *TOWERS, "alphago", "darkforest"),
    )
    blocks: int = setting(6, "Blocks after the first convolution.", low=1, high=256)
    channels: int = setting(128, "Channels in each block.", low=1, high=4096)
    pooling_every: int = setting(
        0, "pooled, isotropic: every n-th block pools the board, and chains; 0 for none.", low=0
    )
    counting: bool = setting(
        False, "pooled, in Go: the value and the score start from the sum of the ownership."
    )
    stem_channels: int | None = setting(
        None, "darkforest: channels of the first convolution; by default as all.", low=1, high=4096
    )
    steps: int = setting(1, "darkforest: k, the moves that it learns to predict.", low=1, high=16)
    planes: str = setting(
        "observation",
        "observation is the game's own. Go also has zero, the papers' 17; tactical, which is "
        "16 with liberties, ko and eyes; chains, which adds 16 more and the stones' chains; "
        "alphago, that paper's 49; and Darkforest's standard 21 and extended 25.",
        choices=("observation", "zero", "tactical", "chains", "alphago", "standard", "extended"),
    )
    komi_input: bool = setting(False, "Give the network the komi.")
    mask_eyes: bool = setting(False, "Never consider filling one's own true eye.")
    pass_after: float = setting(
        0.0,
        "Consider a first pass only after this many moves per board point; 0 for always.",
        low=0,
        high=2,
    )
    square_slots: int = setting(69_338, "Rollouts' weights for 3x3 patterns.", low=1, high=2**23)
    diamond_slots: int = setting(
        32_207, "alphago: weights for each kind of diamond pattern.", low=1, high=2**23
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, is_set in (("steps", self.steps > 1), ("stem_channels", self.stem_channels)):
            if is_set and self.architecture != "darkforest":
                raise UserError(f"{name} is for darkforest's network; leave it out")

    @property
    def has_territory_heads(self) -> bool:
        return self.architecture in ("pooled", "isotropic")

    @property
    def judges_symmetries_alike(self) -> bool:
        return self.architecture == "isotropic"

    @property
    def plays_any_size(self) -> bool:
        return self.architecture in ("pooled", "isotropic", "darkforest")

    @property
    def has_darkforests_planes(self) -> bool:
        return self.planes in ("standard", "extended")
