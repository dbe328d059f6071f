"""The local strategy, in its order."""

import functools

import numpy as np

from gpurange.segmentation import oversegment, tables
from gpurange.segmentation.boundaries import boundary_table
from gpurange.segmentation.faces import describe_faces, number_faces, settle_patches
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.grid import halved
from gpurange.segmentation.merge import merge_patches
from gpurange.segmentation.pairs import PairSums
from gpurange.segmentation.patch_sums import read_borders, read_counts, read_graphs
from gpurange_kernels import patch_moments
from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import MARGIN, Array

_LEAST_HALVED = 200  # pixels a side
_BLURRED_SHARE = 0.43  # of the variance, common to neighbouring pixels
_BLURRED_PITCHES = 0.3  # the standard deviation of that common part


def segment_frames(frames: Frames) -> list[tables.Segmentation]:
    blurred = [_is_blurred(row, frames.grid.size) for row in frames.noise_models]
    if len(set(blurred)) == 1:
        return _segment(frames, blurred[0])
    parts = {kind: iter(_segment(frames.subset([b == kind for b in blurred]), kind)) for kind in (False, True)}
    return [next(parts[kind]) for kind in blurred]


def _is_blurred(noise: NoiseModel, size: tuple[int, int]) -> bool:
    """Whether neighbouring pixels share so much noise, as a depth camera's do, that a tile's plane means little.

    Such a scan is clustered at half its resolution, and labelled at its own.
    """
    shared = noise.correlated * noise.level / noise.pixel_area
    return bool(min(size) >= _LEAST_HALVED and noise.correlated > _BLURRED_SHARE and shared > _BLURRED_PITCHES**2)


def _segment(frames: Frames, blurred: bool) -> list[tables.Segmentation]:
    device, grid, least = frames.device, frames.grid, frames.config.min_face_pixels
    clustered = halved(device, grid, [noise.step for noise in frames.noise_models]) if blurred else grid
    least_clustered = least / (4 if blurred else 1)
    found = oversegment.find_patches(device, clustered, least_clustered, blurred)
    table, graphs = read_graphs(device, found)
    groups, face_of = np.zeros((2, *table.shape[:2]), np.int32)
    shapes = [merge_patches(graph, least_clustered) for graph in graphs]
    for f, graph in enumerate(graphs):
        settle_patches(graph, shapes[f], least_clustered, table[f], groups[f])
    planes = device.upload(table)
    labels = oversegment.label_again(device, grid, found, planes, groups)
    counts, faces = read_counts(device, labels, groups.shape[1]), []
    for f, graph in enumerate(graphs):
        numbered = number_faces(groups[f], counts[f], least, face_of[f])
        faces.append(np.zeros(len(numbered), tables.FACE))
        describe_faces(graph, shapes[f], numbered, face_of[f], faces[f])
    frames.labels = _by_face(device, labels, face_of, grid.size, MARGIN)
    images = device.download(frames.labels)

    @functools.cache
    def borders() -> list[PairSums]:
        regions = _by_face(device, labels, face_of, labels.shape[1:], 0)
        return read_borders(device, grid, labels, regions, planes, groups.shape[1])

    def boundaries(f: int) -> Array:
        return boundary_table(graphs[f], shapes[f], table[f], face_of[f], frames.noise_models[f], borders()[f])

    return [tables.Segmentation(images[f], faces[f], functools.partial(boundaries, f)) for f in range(len(graphs))]


def _by_face(device: Device, labels: Array, face_of: Array, size: tuple[int, ...], margin: int) -> Array:
    image = device.empty((len(labels), *size), np.int32)
    device.run(patch_moments.write_faces, labels, device.upload(face_of), margin, image)
    return image
