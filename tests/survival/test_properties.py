import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import napari_medfuse as mf
from damage import quick_options

DTYPES = ["?", "u1", "i1", "u2", "i2", ">i2", "u4", "i4", "u8", "i8", "f2", "f4", ">f4", "f8"]
EXAMPLES = 12


@st.composite
def images(draw, axes):
    """Centred on the origin, so that any two overlap."""
    grid = draw(st.tuples(*[st.integers(1, 3)] * (axes - 2), *[st.integers(1, 14)] * 2))
    dtype, channels = np.dtype(draw(st.sampled_from(DTYPES))), draw(st.sampled_from([0, 0, 3, 4]))
    random, shape = (
        np.random.default_rng(draw(st.integers(0, 999))),
        grid + (channels,) * (channels > 0),
    )
    if dtype.kind == "b":
        data = random.random(shape) > 0.5
    elif draw(st.booleans()):  # any bits: the type's whole range, NaN and infinity
        data = np.frombuffer(random.bytes(np.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    else:
        data = (random.random(shape) * draw(st.sampled_from([0, 1, 100]))).astype(dtype)

    space = min(axes, 3)
    turn = np.eye(space)[draw(st.permutations(range(space)))]
    if space == 3 and draw(st.booleans()):
        turn = Rotation.from_rotvec(random.normal(size=3)).as_matrix()
    affine = np.eye(axes + 1)
    affine[-space - 1 : -1, -space - 1 : -1] = turn * random.choice([-3, -1, 0.5, 1, 2], space)
    affine[-space - 1 : -1, -1] = (affine[:-1, :-1] @ np.subtract(1, grid) / 2)[-space:]
    ends = st.floats(-1e6, 1e6) | st.floats(allow_nan=False, allow_infinity=False)
    window = draw(st.none() | st.lists(ends, min_size=2, max_size=2, unique=True).map(sorted))
    return mf.Volume(data, rgb=channels > 0, affine=affine, millimetres=True).shown(
        window=window,
        gamma=draw(st.sampled_from([1, 0.01, 2.2, 100])),
        colormap=None if channels else draw(st.sampled_from([None, "inferno", "gray_r"])),
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # signalling NaNs
@settings(max_examples=EXAMPLES)
@given(st.integers(2, 4).flatmap(lambda axes: st.tuples(images(axes), images(axes))))
def test_any_pair_fuses_within_range_and_replays_exactly(method, pair):
    fused = mf.fuse(*pair, method, **quick_options(method))
    assert fused.grid == pair[0].grid
    assert fused.data.dtype == np.uint8 or ((fused.data >= 0) & (fused.data <= 1)).all()
    recipe = json.loads(json.dumps(fused.recipe, allow_nan=False))
    bare = (
        mf.Volume(each.data, rgb=each.rgb, affine=each.affine, millimetres=True) for each in pair
    )
    np.testing.assert_array_equal(mf.replay(recipe, *bare).data, fused.data)
