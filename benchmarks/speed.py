"""Time one 256×256 pair on one thread, in yardsticks and against the plain implementations.

python benchmarks/speed.py [BASE.png OVERLAY.png]

The rivals are scikit-image, which comes with napari, and TorchMetrics: `pip install torchmetrics`.
"""

import os
import statistics
import subprocess
import sys
import time

import numpy as np
import torch
from safetensors.torch import load_file
from skimage.metrics import structural_similarity
from torchmetrics.functional.image import visual_information_fidelity

import napari_medfuse as mf
import plain
from inputs import stretched
from napari_medfuse.methods.lgca_cae import WEIGHTS

# glibc's allocator alone moves the yardstick by 60%, so the heap is kept.
KEEP_HEAP = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_TOP_PAD_": "268435456",
}


def cpu_seconds(job, runs=9):
    job()
    times = []
    for _ in range(runs):
        started = time.process_time()
        job()
        times.append(time.process_time() - started)
    return statistics.median(times)


@torch.inference_mode()
def yardstick():
    image, kernel = torch.randn(1, 64, 256, 256), torch.randn(64, 64, 3, 3)
    return cpu_seconds(lambda: torch.nn.functional.conv2d(image, kernel, padding=1))


def report(name, job, runs=9, rival=None):
    before, seconds, after = yardstick(), cpu_seconds(job, runs), yardstick()
    lead = f"{rival / seconds:.1f}×" if rival else ""
    print(f"| {name} | {1000 * seconds:.1f} | {2 * seconds / (before + after):.2f} | {lead} |")
    return seconds


def as_grey(image):
    colours = image.windowed().display.render(image.data).colours
    return np.rint(255 * colours.mean(-1)).astype(np.uint8)


def grey_pair(paths):
    """8-bit grey arrays: the two files, or the middle of the sample, which has no empty margin."""
    middles = (as_grey(mf.sample(modality))[64:320, 64:320].copy() for modality in ("MRI", "CT"))
    return [as_grey(mf.read(path)) for path in paths] or list(middles)


def main():
    torch.set_num_threads(1)
    base, overlay = grey_pair(sys.argv[1:])
    floats = base / 255, overlay / 255
    network, nsct = plain.PlainLgcaCae(), plain.PlainNsct(base.shape)
    network.load_state_dict(load_file(WEIGHTS))

    def fusing(method, **options):
        return lambda: mf.fuse(base, overlay, method, device="cpu", **options)

    print(f"One yardstick is {1000 * yardstick():.1f} ms.\n")
    print("| | ms | yardsticks | faster than its rival |\n|---|---|---|---|")
    rival = report("LGCA-CAE in plain PyTorch", lambda: network.fuse(*floats))
    report("`lgca-cae`", fusing("lgca-cae"), rival=rival)
    head = [as_grey(stretched(modality, base.shape)) for modality in ("MRI", "CT")]
    name = "`lgca-cae`, on a whole head amid empty background"
    report(name, lambda: mf.fuse(*head, "lgca-cae", device="cpu"), rival=rival)
    name = '`lgca-cae`, `precision="bfloat16"`'
    report(name, fusing("lgca-cae", precision="bfloat16"), rival=rival)
    rival = report(
        "NSCT-PCNN in plain NumPy", lambda: nsct.fuse(*floats, plain.by_energy, plain.by_pulses), 3
    )
    report("`nsct-pcnn`", fusing("nsct-pcnn"), rival=rival)
    report("`nsct-pcnn-sfla`, search included", fusing("nsct-pcnn-sfla"))
    for method in ("learned-pyramid", "nsct-max", "dwt", "ihs", "blend"):
        report(f"`{method}`", fusing(method))

    fused = fusing("nsct-pcnn")()

    def scoring(*names):
        return lambda: mf.score(base, overlay, fused, names or None, device="cpu")

    report("all twelve metrics", scoring())
    wang = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}
    rival = report(
        "SSIM of both sources in scikit-image",
        lambda: [structural_similarity(source, fused.data, **wang) for source in (base, overlay)],
    )
    report("`ssim`", scoring("ssim"), rival=rival)
    sources = torch.tensor(np.array([[base], [overlay]])).float()
    fusions = torch.tensor(fused.data).float().expand_as(sources).contiguous()
    rival = report(
        "VIF of both sources in TorchMetrics", lambda: visual_information_fidelity(fusions, sources)
    )
    report("`vif`", scoring("vif"), rival=rival)


if __name__ == "__main__":
    if not KEEP_HEAP.items() <= os.environ.items():
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=os.environ | KEEP_HEAP))
    main()
