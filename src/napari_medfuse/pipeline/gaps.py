"""Keeping the edge of the overlay's field of view from being fused as an edge of the patient."""

import numpy as np
import scipy  # its submodules load on first use, which most pairs never come to
import torch
from torch import Tensor


class GapFiller:
    """Continues the overlay into its gaps as the base, plus their difference at the nearest pixel.

    That adds no edge of its own, and leaves an image that is fused with itself as it is.
    """

    def __init__(self) -> None:
        self._last: tuple[np.ndarray, np.ndarray] | None = None  # most slices have the same gaps

    def __call__(self, base: Tensor, overlay: Tensor, gaps: Tensor) -> Tensor:
        """All are (N, 1, H, W), and `gaps` is on the CPU."""
        nearest = [self._nearest(each[0]) for each in gaps.numpy()]
        are_alike = all(each is nearest[0] for each in nearest)
        places = torch.from_numpy(nearest[0][None] if are_alike else np.stack(nearest))
        places = places.to(base.device).expand(len(base), -1)
        filled = (overlay - base).flatten(1).gather(1, places).view_as(base).add_(base)
        return torch.where(gaps.to(base.device), filled.clamp_(0, 1), overlay)

    def _nearest(self, gaps: np.ndarray) -> np.ndarray:
        if gaps.all() or not gaps.any():
            return np.arange(gaps.size)
        last = self._last  # another thread may replace it
        if last is None or not np.array_equal(last[0], gaps):
            places = scipy.ndimage.distance_transform_edt(
                gaps, return_distances=False, return_indices=True
            )
            last = self._last = gaps, np.ravel_multi_index(tuple(places), gaps.shape).ravel()
        return last[1]
