"""Periodic filtering by `rfft2`. A large image is transformed a block of lines at a time."""

import torch
from torch import Tensor

from napari_medfuse.methods.blocks import for_lines, is_large, large_empty


def spectrum_of(images: Tensor) -> Tensor:
    if not is_large(images):
        return torch.fft.rfft2(images)
    shape = *images.shape[:-1], images.shape[-1] // 2 + 1
    spectrum = large_empty(shape, images, images.dtype.to_complex())

    def across(rows: slice) -> None:
        spectrum[..., rows, :] = torch.fft.rfft(images[..., rows, :])

    def down(columns: slice) -> None:
        spectrum[..., columns] = torch.fft.fft(spectrum[..., columns], dim=-2)

    for_lines(across, images, -2)
    for_lines(down, spectrum, -1)
    return spectrum


def image_of(spectrum: Tensor, width: int, response: Tensor | None = None) -> Tensor:
    """Invert `spectrum_of`, after multiplying by the response."""

    def filtered(columns: slice) -> Tensor:
        block = spectrum[..., columns]
        return block if response is None else block * response[..., columns]

    height = spectrum.shape[-2]
    if not is_large(spectrum[..., :1].expand(*spectrum.shape[:-1], width)):
        return torch.fft.irfft2(filtered(slice(None)), s=(height, width))
    half = large_empty((*filtered(slice(0)).shape[:-1], spectrum.shape[-1]), spectrum)
    images = torch.view_as_real(half).flatten(-2)[..., :width]  # each row replaces its spectrum

    def down(columns: slice) -> None:
        half[..., columns] = torch.fft.ifft(filtered(columns), dim=-2)

    def across(rows: slice) -> None:
        images[..., rows, :] = torch.fft.irfft(half[..., rows, :], width)

    for_lines(down, spectrum, -1)
    for_lines(across, images, -2)
    return images
