"""Matrix products by oneDNN, which on AMD CPUs is twice as fast as `torch.matmul`."""

import torch
from torch import Tensor
from torch.nn import functional


def multiply(rows: Tensor, matrices: Tensor, bias: Tensor | None = None) -> Tensor:
    """(N, G·inputs) rows to (N, G·outputs), by (G, inputs, outputs) matrices, one a group."""
    if not (rows.is_cpu and torch.backends.mkldnn.is_available()):
        groups = rows.unflatten(1, (len(matrices), -1)).transpose(0, 1)
        products = (groups @ matrices).transpose(0, 1).flatten(1)
        return products if bias is None else products + bias
    # Only a convolution reaches it, and the dilation, which changes nothing else, makes sure.
    image, kernels = rows[None, None].permute(0, 3, 1, 2), matrices.flatten(0, 1)[..., None, None]
    products = functional.conv_transpose2d(image, kernels, bias, groups=len(matrices), dilation=2)
    return products[0, :, 0].T
