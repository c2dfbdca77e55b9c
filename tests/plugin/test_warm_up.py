import subprocess
import sys

SCRIPT = """
import numba.core.dispatcher, numpy as np, sys
import napari_medfuse as mf
from napari_medfuse.methods import METHODS
from napari_medfuse.plugin.warm_up import rehearse

for method in METHODS.values():
    rehearse(method, "cpu")
loaded, late = set(sys.modules), []
compile = numba.core.dispatcher.Dispatcher.compile
numba.core.dispatcher.Dispatcher.compile = lambda *given: late.append(given) or compile(*given)

random = np.random.default_rng(0)
ct = mf.Volume(random.integers(-999, 999, (3, 140, 150), np.int16), affine=np.eye(4))
tilt = np.array([[1, 0.02, 0, 0], [0, 0.7, 0.1, 0], [0, -0.1, 0.7, 0], [0, 0, 0, 1]])
for affine in (np.diag([1, 3, 3, 1.0]), tilt):
    pet = mf.Volume(random.random((3, 60, 60), np.float32), affine=affine).shown(colormap=np.eye(3))
    for name in set(METHODS) - {"nsct-pcnn-sfla"}:
        mf.score(ct, pet, mf.fuse(ct, pet, name, device="cpu"), device="cpu")
late += [name for name in set(sys.modules) - loaded if name.startswith(("napari_medfuse", "scipy"))]
sys.exit(str(late) if late else 0)
"""


def test_after_the_rehearsal_a_real_scan_needs_nothing_imported_or_compiled():
    finished = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
