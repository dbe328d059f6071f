"""The kernels that compare a scan with good scans, against plain references."""

import numpy as np
import pytest
from scipy import ndimage

from gpurange_kernels import height_maps, relief
from gpurange_kernels.height_maps import REFERENCES
from gpurange_kernels.relief import AREA, BORDER, SHIFTS, SIDE
from gpurange_kernels.runtime.device import CPU

SIZE = 2 * BORDER + SIDE
WINDOW = np.s_[BORDER : BORDER + SIDE, BORDER : BORDER + SIDE]


@pytest.mark.parametrize("count", [4, REFERENCES])
def test_a_window_is_matched_and_fitted_as_by_refitting_without_each_match(count):
    random, noise = np.random.default_rng(count), 0.02
    texture = ndimage.gaussian_filter(random.normal(size=(SIZE, SIZE)), 1)
    shifts = random.integers(-8, 8, (count, 2))
    aligned = texture * random.uniform(0.8, 1.2, (count, 1, 1)) + random.normal(0, noise, (count, SIZE, SIZE))
    references = np.full((REFERENCES, SIZE, SIZE), relief.NO_RELIEF, np.float32)
    references[:count] = [np.roll(image, shift, (0, 1)) for image, shift in zip(aligned, shifts, strict=True)]
    images = relief.Relief(texture[None].astype(np.float32), references)
    windows = np.array([relief.Window(0, BORDER, BORDER, count)], np.int32)
    matches, misfits = np.full((1, REFERENCES, SHIFTS), relief.UNMATCHED, np.int32), np.empty((1, 2, AREA), np.float32)
    CPU.run(relief.match_windows, images, windows, matches)
    CPU.run(relief.fit_windows, images, windows, matches, noise, misfits)

    found = aligned[:, *WINDOW].reshape(count, AREA)
    weights = 1 / (found.var(0, ddof=1) + 2 * noise**2)

    def residual(target, others):
        centred, gap = others - others.mean(0), others.mean(0) - target
        gram = (centred * weights) @ centred.T + 100 * np.eye(len(others))
        return gap - np.linalg.solve(gram, (centred * weights) @ gap) @ centred

    left_out = [residual(found[k], np.delete(found, k, 0)) for k in range(count)]
    np.testing.assert_allclose(misfits[0, 0], residual(texture[WINDOW].ravel(), found), atol=1e-5)
    np.testing.assert_allclose(misfits[0, 1], np.mean(np.square(left_out), 0), rtol=1e-3)


def test_a_tilted_plane_is_resampled_along_a_cameras_rays():
    rows, cols = np.indices((60, 60))
    maps = np.pad((100 + 0.3 * cols - 0.2 * rows)[2:-2, 2:30], ((2, 2), (2, 30)))[None].astype(np.float32)
    y, x = (np.indices((SIZE, SIZE)) - SIZE / 2) / 100
    rays, ones = np.stack([x, y, np.ones_like(x)])[None].astype(np.float32), np.ones((1, SIZE, SIZE), np.uint8)
    depth = ones * np.float32(100)
    scans = height_maps.PartScans(rays, np.array([1], np.int32), np.array([1], np.uint8), depth, ones, depth.copy())
    motions = np.tile(np.float32([[1, 0, 0, 25], [0, 1, 0, 30], [0, 0, 1, 0]]), (REFERENCES, 1, 1))
    found = np.zeros((REFERENCES, SIZE, SIZE), np.float32)
    CPU.run(height_maps.resample_references, maps, scans, np.zeros(REFERENCES, np.int32), motions, found)

    true = (100 + 0.3 * 25 - 0.2 * 30) / (1 - 0.3 * x + 0.2 * y)
    np.testing.assert_allclose(found[0, 8:-8, 8:25], true[8:-8, 8:25], atol=0.01)
    assert (found[0, 8:-8, 28:-8] == height_maps.FREE_SPACE).all()
    assert np.isnan(found[1:, 8:-8, 8:-8]).all()
