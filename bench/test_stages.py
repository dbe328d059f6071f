"""Each per-pixel stage at 640 x 480 on one thread, beside OpenCV's nearest equivalent.

    pytest bench/test_stages.py

Our stages allocate their outputs inside the timing, as OpenCV's do.
"""

import cv2
import numpy as np
import pytest
from opencv_planes import camera_matrix, fals_normals
from scipy.stats import zscore

import gpurange as gr
from gpurange.segmentation import stages
from gpurange.segmentation.components import find_components
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.hoffman import kmeans
from gpurange.segmentation.hoffman.clustering import cluster_pixels, sample_features
from gpurange.segmentation.hoffman.library_kmeans import run_kmeans
from gpurange.synthetic.patterns import tilted_tiles
from gpurange.synthetic.sensors import Sensor, centred_pinhole
from gpurange_kernels import kmeans_centres as centre_kernels
from gpurange_kernels.runtime.device import CPU

SHAPE = (480, 640)
CAMERA = centred_pinhole(525, SHAPE)
SAMPLES = 2000


@pytest.fixture(scope="module")
def frames():
    """Twelve slanted tiles at different depths, with 2 mm of noise and 2% of the pixels missing."""
    random = np.random.default_rng(0)
    depth = 2000 - 4 * tilted_tiles(across=4, down=3, side=160, random=random)
    image = Sensor(CAMERA, SHAPE, noise=2, step=1, dropout=0.02).scan(depth, random)
    return Frames([image], gr.Config.hoffman(), CPU)


@pytest.fixture(scope="module")
def metres(frames):
    return np.nan_to_num(frames.crop(frames.smoothed)[0]) / 1000


@pytest.fixture(scope="module")
def samples():
    """A noisy hemisphere. It has no natural clusters, so k-means needs far more steps than on planes."""
    random = np.random.default_rng(0)
    normals = random.normal(size=(3, SAMPLES))
    normals[2] = -abs(normals[2])
    values = np.tile(normals / np.linalg.norm(normals, axis=0), (2, 1)) + random.normal(0, 0.05, (6, SAMPLES))
    return kmeans.Samples(zscore(values, axis=1)[None].astype(np.float32), np.array([SAMPLES], np.int32))


def test_smoothing(timed, frames):
    timed("smoothing, one pass", stages.smooth, CPU, frames.depth, 1)


@pytest.mark.parametrize("width", [3, 5])
def test_smoothing_opencv_bilateral(timed, metres, width):
    timed("smoothing, one pass", cv2.bilateralFilter, metres, width, 0.01, 1.0)


def test_jumps(timed, frames):
    timed("jump edges", stages.find_jumps, CPU, frames.smoothed, frames.noise)


def test_jumps_opencv_canny(timed, metres):
    slopes = [cv2.Sobel(metres * 1000, cv2.CV_32F, *order).astype(np.int16) for order in ((1, 0), (0, 1))]
    timed("jump edges", cv2.Canny, *slopes, 150, 200)


def test_normals(timed, frames):
    timed("5 x 5 normals", stages.fit_normals, CPU, frames.smoothed, frames.points, frames.jumps, True)


def test_normals_opencv_fals(timed, metres):
    fals = fals_normals(CAMERA, SHAPE)
    timed("5 x 5 normals", fals.apply, cv2.depthTo3d(metres, camera_matrix(CAMERA)))


def test_clustering(timed, samples):
    timed("k = 2..12, one sweep", kmeans.run_cluster, CPU, samples, sweeps=1)


def test_clustering_opencv_kmeans(timed, samples):
    rows, stop = samples.values[0].T.copy(), (cv2.TERM_CRITERIA_MAX_ITER + cv2.TERM_CRITERIA_EPS, 20, 0.01)

    def sweep():
        cv2.setRNGSeed(0)
        return [cv2.kmeans(rows, k, None, stop, 1, cv2.KMEANS_PP_CENTERS) for k in range(2, 13)]

    timed("k = 2..12, one sweep", sweep)


def test_clustering_scikit_learn(timed, samples):
    timed("k = 2..12, one sweep", run_kmeans, CPU, samples)


def test_assignment(timed, frames, samples):
    centres, scores = kmeans.run_cluster(CPU, samples), sample_features(frames)[1]
    features = frames.points, frames.normals, frames.jumps, scores
    outputs = np.array([12], np.int32), np.zeros(frames.shape, np.uint8)
    timed("nearest of 12 centres", CPU.run, centre_kernels.assign_pixels, *features, centres, *outputs)


def test_assignment_opencv_batch_distance(timed, frames):
    rows = np.nan_to_num(frames.crop(np.concatenate([frames.points[0], frames.normals[0]]))).reshape(6, -1).T.copy()
    centres = rows[:: len(rows) // 12].copy()
    timed("nearest of 12 centres", cv2.batchDistance, rows, centres, cv2.CV_32F, normType=cv2.NORM_L2SQR, K=1)


def test_components(timed, frames):
    timed("components", find_components, CPU, cluster_pixels(frames).image)


def test_components_opencv_binary(timed, frames):
    """OpenCV labels one mask, which is less work than twelve classes."""
    mask = frames.crop(cluster_pixels(frames).image)[0] & 1
    timed("components", cv2.connectedComponents, mask, connectivity=4)


def test_whole_method(timed, frames):
    timed("Config.hoffman()", gr.segment, frames.images[0], config=frames.config, device="cpu")
