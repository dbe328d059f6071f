import sys

import numpy as np
import pytest
from scans import dome, frames_of, grid, thesis_scan
from scipy.spatial.distance import cdist
from scipy.stats import zscore

import gpurange as gr
from gpurange.segmentation.hoffman import kmeans
from gpurange.segmentation.hoffman.clustering import cluster_pixels, sample_features
from gpurange.segmentation.hoffman.library_kmeans import run_kmeans
from gpurange_kernels import kmeans_centres as kernels
from gpurange_kernels.runtime.device import CPU


def as_samples(rows):
    return kmeans.Samples(rows.T[None].astype("f4", order="C"), np.array([len(rows)], "i4"))


def blobs(count, features=6):
    random = np.random.default_rng(count)
    truth = random.integers(0, count, 900)
    return zscore(random.normal(0, 10, (count, features))[truth] + random.normal(0, 0.3, (900, features))), truth


def error(rows, centres, k):
    return cdist(rows, centres[0, k, :k, :6], "sqeuclidean").min(axis=1).sum()


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def choose(merits):
    chosen = np.zeros(1, "i4")
    CPU.run(kernels.choose_counts, np.array([[0, 0, *merits]], "f4"), chosen)
    return chosen[0]


@pytest.fixture(scope="module")
def shapeless():
    return zscore(np.random.default_rng(0).random((1000, 6)) ** 2)


@pytest.mark.parametrize(("count", "features"), [(2, 1), (5, 6), (10, 4), (12, 6)])
def test_finds_separate_blobs(count, features):
    rows, truth = blobs(count, features)
    assert same_partition(kmeans.cluster_samples(rows, count), truth)


def test_takes_no_samples_few_samples_and_equal_samples():
    assert len(kmeans.cluster_samples(np.zeros((0, 4)), 10)) == 0
    assert len(set(kmeans.cluster_samples(np.eye(3), 10))) == 3
    assert len(set(kmeans.cluster_samples(np.ones((50, 4)), 10))) == 1


def test_an_upward_sweep_equals_farthest_seeding_and_lloyds_steps():
    rows, _ = blobs(12)
    found, centres = kmeans.run_cluster(CPU, as_samples(rows), sweeps=1), rows.mean(axis=0, keepdims=True)
    for k in range(2, 13):
        centres = np.vstack([centres, rows[cdist(rows, centres).min(axis=1).argmax()]])
        for _ in range(20):
            members = cdist(rows, centres).argmin(axis=1)
            centres = np.array([rows[members == j].mean(axis=0) for j in range(k)])
        np.testing.assert_allclose(found[0, k, :k, :6], centres, atol=0.02)


def test_further_sweeps_lower_the_error(shapeless):
    runs = [kmeans.run_cluster(CPU, as_samples(shapeless), sweeps=sweeps) for sweeps in (1, 2, 6)]
    errors = np.array([[error(shapeless, centres, k) for k in range(2, 13)] for centres in runs])
    assert (errors[1:] < errors[:-1] * 1.002).all()
    assert (np.diff(errors.sum(axis=1)) < 0).all()
    assert (np.diff(errors[-1]) < 0).all()


def test_kmeans_reaches_about_the_same_error(shapeless):
    pytest.importorskip("sklearn")
    ours, theirs = (run(CPU, as_samples(shapeless)) for run in (kmeans.run_cluster, run_kmeans))
    for k in range(2, 13):
        assert error(shapeless, theirs, k) == pytest.approx(error(shapeless, ours, k), rel=0.05)


def test_kmeans_names_its_extra(monkeypatch, shapeless):
    monkeypatch.setitem(sys.modules, "sklearn.cluster", None)
    with pytest.raises(gr.InputError, match=r"gpurange\[kmeans\]"):
        run_kmeans(CPU, as_samples(shapeless))


def test_s_ave_equals_its_formula(shapeless):
    centres = kmeans.run_cluster(CPU, as_samples(shapeless))
    merits = kmeans.rate(CPU, as_samples(shapeless), centres)[0]
    for k in range(2, 13):
        own = centres[0, k, :k, :6]
        distances, isolation = cdist(shapeless, own), np.sort(cdist(own, own, "sqeuclidean"))[:, 1]
        members = distances.argmin(axis=1)
        s = isolation / [distances[members == j, j].mean() for j in range(k)]
        assert merits[k] == pytest.approx(s[members].mean(), rel=1e-3)


def test_table_3_4_selects_ten():
    assert choose([40.837, 52.008, 55.675, 53.377, 41.434, 30.348, 33.516, 30.050, 31.514, 30.891, 27.086]) == 10
    assert (choose(range(11)), choose(range(11, 0, -1))) == (12, 2)


@pytest.mark.parametrize(("radius", "stride"), [(25, 1), (55, 2), (75, 3)])
def test_samples_are_the_finest_grid_that_fits_and_pixels_go_to_the_nearest_centre(radius, stride):
    frames = frames_of(thesis_scan(dome(radius, *grid(128, 128)), 1))
    features = frames.crop(np.concatenate([frames.points[0], frames.normals[0]])).transpose(1, 2, 0).astype(float)
    usable = np.isfinite(features).all(axis=2) & (frames.crop(frames.jumps)[0] == 0)
    rows = features[::stride, ::stride][usable[::stride, ::stride]]
    samples, _ = sample_features(frames)
    np.testing.assert_allclose(samples.values[0, :, : samples.counts[0]].T, zscore(rows), atol=1e-4)

    centres = kmeans.run_cluster(CPU, samples)
    k = choose(kmeans.rate(CPU, samples, centres)[0, 2:])
    distances = cdist((features[usable] - rows.mean(axis=0)) / rows.std(axis=0), centres[0, k, :k, :6])
    image = frames.crop(cluster_pixels(frames).image)[0]
    assert ((image > 0) == usable).all()
    np.testing.assert_allclose(
        distances[np.arange(len(distances)), image[usable] - 1], distances.min(axis=1), atol=1e-4
    )
