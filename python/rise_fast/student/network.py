"""SINet-V2 (Fan et al., TPAMI 2022) on a timm encoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rise_fast.backbone.folding import IMAGENET_DEVIATION, IMAGENET_MEAN
from rise_fast.errors import RiseError, import_extra
from rise_fast.hub import fetching

STRIDES = [8, 16, 32]
CHANNELS = 32


class Unit(nn.Module):
    """A convolution and a batch norm, with no activation."""

    def __init__(
        self, inputs: int, outputs: int, kernel: tuple[int, int] = (3, 3), dilation: int = 1
    ) -> None:
        super().__init__()
        padding = dilation * (kernel[0] // 2), dilation * (kernel[1] // 2)
        self.conv = nn.Conv2d(
            inputs, outputs, kernel, padding=padding, dilation=dilation, bias=False
        )
        self.bn = nn.BatchNorm2d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        return self.bn(self.conv(maps))


class TextureBlock(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(Unit(inputs, CHANNELS, (1, 1))) for _ in range(4)
        )
        for branch, reach in zip(list(self.branches.children())[1:], (3, 5, 7), strict=True):
            for kernel, dilation in (((1, reach), 1), ((reach, 1), 1), ((3, 3), reach)):
                branch.append(Unit(CHANNELS, CHANNELS, kernel, dilation))  # type: ignore[operator]
        self.merge = Unit(4 * CHANNELS, CHANNELS)
        self.shortcut = Unit(inputs, CHANNELS, (1, 1))

    def forward(self, tap: Tensor) -> Tensor:
        merged = self.merge(torch.cat([branch(tap) for branch in self.branches], 1))
        return (merged + self.shortcut(tap)).relu()


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2, mode="bilinear", align_corners=True)


def _resized(maps: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(maps, like.shape[2:], mode="bilinear")


class NeighbourDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lifts = nn.ModuleList(Unit(n * CHANNELS, n * CHANNELS) for n in (1, 1, 1, 1, 2))
        self.middle = Unit(2 * CHANNELS, 2 * CHANNELS)
        self.fine = Unit(3 * CHANNELS, 3 * CHANNELS)
        self.last = Unit(3 * CHANNELS, 3 * CHANNELS)
        self.score = nn.Conv2d(3 * CHANNELS, 1, 1)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        def lift(index: int, maps: Tensor) -> Tensor:
            return self.lifts[index](_doubled(maps))

        gated_middle = lift(0, coarse) * middle
        gated_fine = lift(1, gated_middle) * lift(2, middle) * fine
        joined = self.middle(torch.cat([gated_middle, lift(3, coarse)], 1))
        return self.score(self.last(self.fine(torch.cat([gated_fine, lift(4, joined)], 1))))


class GroupReversal(nn.Module):
    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups
        self.mix = nn.Conv2d(CHANNELS + groups, CHANNELS, 3, padding=1)
        self.score = nn.Conv2d(CHANNELS, 1, 3, padding=1)

    def forward(self, maps: Tensor, guide: Tensor) -> tuple[Tensor, Tensor]:
        grouped = maps.unflatten(1, (self.groups, -1))
        guides = guide[:, None].expand(-1, self.groups, -1, -1, -1).to(maps.dtype)
        maps = maps + self.mix(torch.cat([grouped, guides], 2).flatten(1, 2)).relu()
        return maps, guide + self.score(maps)


class ReverseStage(nn.ModuleList):
    def __init__(self) -> None:
        super().__init__(GroupReversal(groups) for groups in (1, 4, 32))

    def forward(self, maps: Tensor, previous: Tensor) -> Tensor:
        logits = _resized(previous, maps)
        guide = 1 - logits.sigmoid()
        for block in self:
            maps, guide = block(maps, guide)
        return logits + guide


class SINetV2(nn.Module):
    """Normalised pictures to logit maps at strides 8, 32, 16 and 8. The last is the prediction."""

    def __init__(self, encoder: str, pretrained: bool) -> None:
        super().__init__()
        self.encoder_name = encoder
        self.encoder, widths = _encoder(encoder, pretrained)
        self.textures = nn.ModuleList(TextureBlock(width) for width in widths)
        self.decoder = NeighbourDecoder()
        self.stages = nn.ModuleList(ReverseStage() for _ in STRIDES)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        taps = [
            block(tap) for block, tap in zip(self.textures, self.encoder(pictures), strict=True)
        ]
        maps = [self.decoder(*taps)]
        for stage, tap in zip(self.stages, reversed(taps), strict=True):
            maps.append(stage(tap, maps[-1]))
        return maps


class Normalise(nn.Module):
    """(images, 3, rows, columns) from 0..255 to what the encoder was trained on."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_MEAN)[:, None, None])
        self.register_buffer("deviation", 255 * torch.tensor(IMAGENET_DEVIATION)[:, None, None])

    def forward(self, pictures: Tensor) -> Tensor:
        return (pictures.to(self.mean.dtype) - self.mean) / self.deviation


class OnBytes(nn.Module):
    """(images, side, side, 3) bytes to the prediction's (images, side, side) logits."""

    def __init__(self, network: SINetV2) -> None:
        super().__init__()
        self.normalise, self.network = Normalise(), network

    def forward(self, pixels: Tensor) -> Tensor:
        pictures = self.normalise(pixels.permute(0, 3, 1, 2))
        return _resized(self.network(pictures)[-1], pictures)[:, 0]


def _encoder(name: str, pretrained: bool) -> tuple[nn.Module, list[int]]:
    timm = import_extra("timm", "train")
    what = "and its ImageNet weights " if pretrained else ""
    with fetching(f"cannot get the encoder {name} {what}from timm"):
        encoder = timm.create_model(name, pretrained, features_only=True, out_indices=(-3, -2, -1))
    if (
        encoder.feature_info.reduction() != STRIDES
        or getattr(encoder, "output_fmt", "NCHW") != "NCHW"
    ):
        raise RiseError(f"{name} does not end in channels-first maps at strides 8, 16 and 32")
    return encoder, encoder.feature_info.channels()
