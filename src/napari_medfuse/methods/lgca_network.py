"""The LGCA-pooled convolutional autoencoder, for training and for fusing.

The parameters are those of the plain network. The forward pass gives its result with less work,
because everything from a stage's input to its ReLU is linear:

- The channel means that squeeze and excitation needs follow from sums of the stage's input. So
  a large image runs in tiles that share the whole image's means, and shows no seams.
- The gates and the Laplacian's subtraction fold into the 1×1 convolution.
- The first stage's 64 channels are mixtures of a pixel's nine neighbours and a constant, so it
  blurs those ten and folds its 3×3 convolution into the 1×1 one too.
- For one image on a CPU, a whole stage folds into one convolution: see `lgca_folding.py`.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise, starmap

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_medfuse.methods.lgca_features import GAUSSIAN, Features, mix_channels
from napari_medfuse.methods.products import multiply
from napari_medfuse.progress import part
from napari_medfuse.threads import for_each_tile

STRIDE = 8
"""Pixels to a side of one position of the encoding. Image sides must be multiples of it."""

Pool = Callable[[Tensor], Tensor]
"""What a stage does to a tile of the images that it was given."""

_CHANNELS = 1, 64, 128, 256
_WHITE = 0.8  # as the network sees it: tanh never reaches 1, and blends badly near it
_REDUCTION = 16
_LARGEST_STORED = 1 << 27  # values; a larger first stage is computed twice instead
_FEWEST_PIXELS_TO_FOLD = 1 << 14  # below it, folding costs more than it saves


def can_fold(images: Tensor) -> bool:
    """Whether these (N, 1, H, W) images are encoded faster one by one, with folded stages."""
    is_large = images[0].numel() >= _FEWEST_PIXELS_TO_FOLD
    return is_large and images.is_cpu and torch.is_inference_mode_enabled()


def _convolution(kernel: Tensor, bias: Tensor, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    layout = torch.channels_last
    kernel, bias = kernel.to(dtype, memory_format=layout), bias.to(dtype)
    return lambda tile: functional.conv2d(tile.to(dtype), kernel, bias, padding=1).contiguous(
        memory_format=layout
    )


def _mean_weights(size: int, like: Tensor) -> Tensor:
    """(2, 3, size): what each input position adds to a sum along one axis.

    The first index is after and before the Gaussian; the second is the convolution's tap.
    """
    weights = like.new_ones(2, size)
    weights[0, 0] = weights[0, -1] = 1 - GAUSSIAN[0]  # the rest spills into the zero padding
    return functional.pad(weights, (1, 1)).unfold(1, size, 1).flip(1)


def _weighted_rows(tile: Tensor, weights: Tensor) -> Tensor:
    """Sum (N, H, W, C) to (N, 2, 3, W, C), by `_mean_weights`, which are 1 but at the ends."""
    sums = tile.sum(1, dtype=weights.dtype)[:, None, None]
    for row in sorted({0, 1, tile.shape[1] - 2, tile.shape[1] - 1}):
        sums = sums.addcmul(weights[..., row, None, None] - 1, tile[:, None, None, row])
    return sums


class LgcaStage(nn.Module):
    """A 3×3 convolution and LGCA pooling: (N, inputs, H, W) to (N, channels, H/2, W/2)."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, channels, 3, padding=1)
        self.squeeze = nn.Linear(2 * channels, 2 * channels // _REDUCTION)
        self.excite = nn.Linear(2 * channels // _REDUCTION, 2 * channels)
        self.mix = nn.Conv2d(2 * channels, channels, 1)

    def forward(self, images: Features, dtype: torch.dtype, fold: bool) -> Pool:
        inputs, device = images.like.shape[1], images.like.device
        assert self.conv.bias is not None
        assert self.mix.bias is not None
        kernel, bias = self.conv.weight, self.conv.bias
        on_gaussian, on_laplacian = (self.mix.weight.flatten(1) * self._gates(images)).chunk(2, 2)
        mixes = [on_gaussian - on_laplacian, on_laplacian]
        if fold:
            from napari_medfuse.methods.lgca_folding import folded_stage  # it loads numba

            return folded_stage(kernel, bias, mixes, self.mix.bias)
        if inputs == 1:
            folded = torch.cat([kernel.flatten(1), bias[:, None]], 1)
            mixes = [mix @ folded for mix in mixes]
            neighbours = torch.eye(10, dtype=kernel.dtype, device=device)
            kernel, bias = neighbours[:, :9].reshape(10, 1, 3, 3), neighbours[:, 9]

        convolve = _convolution(kernel, bias, dtype)
        taps = torch.full((3,), GAUSSIAN[0], dtype=dtype, device=device)
        taps[1] = GAUSSIAN[1]
        gaussian = taps.outer(taps).repeat(len(kernel), 1, 1, 1)
        on_blurred, on_sharp = (mix.to(dtype) for mix in mixes)
        offset = self.mix.bias.to(dtype)

        def pool(tile: Tensor) -> Tensor:
            sharp = convolve(tile)
            blurred = functional.conv2d(sharp, gaussian, padding=1, groups=len(kernel))
            if inputs == 1:
                both = torch.cat([blurred, sharp], 1), torch.cat([on_blurred, on_sharp], 2)
                mixed = mix_channels(*both, offset)
            else:
                mixed = mix_channels(sharp, on_sharp, offset)
                mixed += mix_channels(blurred, on_blurred)
            return functional.avg_pool2d(mixed.relu_(), 2)

        return pool

    def _gates(self, images: Features) -> Tensor:
        """Squeeze and excitation's weights for the Gaussian and Laplacian channels: (N, 1, 2C)."""
        count, inputs, height, width = images.like.shape
        assert self.conv.bias is not None
        down, across = (_mean_weights(size, self.conv.weight) for size in (height, width))
        tiles = images.tiles()
        of_tiles = down.new_empty(len(tiles), count, 2, inputs, 3, 3)

        def add_up(number: int) -> None:
            rows, columns = tiles[number]
            lines = _weighted_rows(images.read(rows, columns).permute(0, 2, 3, 1), down[..., rows])
            of_tiles[number] = torch.einsum("nkuwi,kvw->nkiuv", lines, across[..., columns])

        for_each_tile(add_up, range(len(tiles)), images.like)
        sums = of_tiles.sum(0).flatten(2)
        area = down[:, 1].sum(1) * across[:, 1].sum(1)
        means = sums @ self.conv.weight.flatten(1).T + area.outer(self.conv.bias)
        blurred, sharp = (means / (height * width)).unbind(1)
        squeezed = self.squeeze(torch.cat([blurred, sharp - blurred], 1)).relu()
        return self.excite(squeezed).sigmoid()[:, None]


class PooledStage(nn.Module):
    """What the paper's ablation puts in a stage's place: the convolution, a ReLU and pooling."""

    def __init__(self, inputs: int, channels: int, pool: Callable[[Tensor, int], Tensor]) -> None:
        super().__init__()
        self.conv, self._pool = nn.Conv2d(inputs, channels, 3, padding=1), pool

    def forward(self, images: Features, dtype: torch.dtype, _fold: bool) -> Pool:
        convolve = _convolution(self.conv.weight, self.conv.get_parameter("bias"), dtype)
        return lambda tile: self._pool(convolve(tile).relu(), 2)


_STAGES: dict[str, Callable[[int, int], nn.Module]] = {
    "lgca": LgcaStage,
    "average": partial(PooledStage, pool=functional.avg_pool2d),
    "max": partial(PooledStage, pool=functional.max_pool2d),
}


class LgcaAutoencoder(nn.Module):
    """Reconstructs (N, 1, H, W) images in 0…1."""

    def __init__(self, pooling: str = "lgca") -> None:
        super().__init__()
        if pooling not in _STAGES:
            raise ValueError(f"its pooling {pooling!r:.40} is none of {', '.join(_STAGES)}")
        stage = _STAGES[pooling]
        self.encoder = nn.ModuleList(starmap(stage, pairwise(_CHANNELS)))
        self.decoder = nn.ModuleList(
            nn.ConvTranspose2d(inputs, outputs, 2, stride=2)
            for inputs, outputs in pairwise(reversed(_CHANNELS))
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images))

    def encode(
        self, images: Tensor, dtype: torch.dtype = torch.float32, stored: torch.dtype | None = None
    ) -> Tensor:
        """Work in `dtype`, and keep the later stages' results in `stored` if that is given.

        The first stage always runs in float32: it is cheap, and its rounding costs most.
        """
        features = Features.of(images * _WHITE)
        fold = dtype == torch.float32 and len(images) == 1 and can_fold(images)
        for index, (stage, channels) in enumerate(zip(self.encoder, _CHANNELS[1:], strict=True)):
            with part(index / 3, (index + 1) / 3):
                pool = stage(features, dtype if index else torch.float32, fold)
                features = features.pooled(pool, channels, stored if index and stored else dtype)
                if index or features.like[0].numel() <= _LARGEST_STORED:
                    features = Features.of(features.stored())
        return features.like

    def decode(self, encoding: Tensor) -> Tensor:
        """(N, 256, h, w) to float32 (N, 1, 8h, 8w)."""
        return self.finish(self.widen(encoding))

    def widen(self, encoding: Tensor) -> Tensor:
        """The decoder's first layer, to (N, h, w, 512). It is linear, so a blend may follow it."""
        return self._layer(0, encoding.permute(0, 2, 3, 1))

    def finish(self, widened: Tensor) -> Tensor:
        """The rest of the decoder. It overwrites its input."""
        # bfloat16 can't hold 256 grey levels, so the last layer runs in float32.
        values = self._layer(2, self._layer(1, widened.relu_()).relu_().float())
        values = ((2 * values).sigmoid() - 0.5) * (2 / _WHITE)  # torch's tanh is far slower
        quarters = torch.arange(STRIDE**2, device=values.device).view([2] * 6)
        in_rows = values.index_select(3, quarters.permute(0, 2, 4, 1, 3, 5).flatten())
        return in_rows.unflatten(3, (STRIDE, -1)).transpose(2, 3).flatten(3).flatten(1, 2)[:, None]

    def _layer(self, depth: int, values: Tensor) -> Tensor:
        # The 2×2 kernels don't overlap, so a layer is a matrix product that makes four positions
        # of one. They are sorted into an image once, at the end.
        weight, bias = (each.to(values.dtype) for each in self.decoder[depth].parameters())
        matrix = weight.permute(0, 2, 3, 1).flatten(1)[None]
        quarters = multiply(values.reshape(-1, len(weight)), matrix, bias.repeat(4))
        return quarters.reshape(*values.shape[:3], -1)
