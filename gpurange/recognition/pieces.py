"""Dividing a region among the objects that it holds: the selected fits, and what they leave."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gpurange.recognition import parameters
from gpurange.recognition.mismatch import own_faces
from gpurange.recognition.region_image import FIRST_FACE, LOOSE
from gpurange.recognition.regions import Region
from gpurange.recognition.search import EXPLAINS, RegionSearch
from gpurange.recognition.select import Selected
from gpurange.recognition.verify import Fit
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.verify import BULGE, MATCH, ROUGH

EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


class Piece(NamedTuple):
    """One object of a region."""

    selected: Selected | None
    """Its fit, if it has one."""
    region: Region
    """Its pixels in the scan."""
    cells: tuple[tuple[slice, slice], Array] | None = None
    """A window and a mask in the region image; None if it is the whole region."""


def pieces_of(search: RegionSearch) -> list[Piece]:
    """One for each selected fit, and then one for each object-sized set of cells that they leave."""
    image, selected = search.image, search.selected
    if not selected:
        return [Piece(None, image.region)]
    least = max(image.fewest_cells, parameters.SCRAP * min(one.fit.assessment.matched for one in selected))
    if len(selected) == 1 and selected[0].fit.left < least:
        return [Piece(selected[0], image.region)]
    owners, count = _owners(search, least)
    if count == 1:
        return [Piece(selected[0], image.region)]
    by_pixel, (top, left), pieces = image.at_pixels(owners) * image.region.mask, image.region.corner, []
    boxes = zip(ndimage.find_objects(by_pixel, count), ndimage.find_objects(owners, count), strict=True)
    for number, (box, window) in enumerate(boxes, 1):
        if box is not None:
            corner = top + box[0].start, left + box[1].start
            region = Region.around(image.region.frame, corner, by_pixel[box] == number)
            own = selected[number - 1] if number <= len(selected) else None
            pieces.append(Piece(own, region, (window, owners[window] == number)))
    return pieces


def _owners(search: RegionSearch, least: float) -> tuple[Array, int]:
    """For each cell the number from 1 of its object, the selected ones first, or 0; and how many objects there are."""
    image, fits = search.image, [one.fit for one in search.selected]
    owners = np.zeros(image.faces.shape, np.int32)
    for number, fit in reversed(list(enumerate(fits, 1))):  # rims first, so that a match overrides a neighbour's rim
        on_or_near = EXPLAINS[fit.outcomes] | (fit.outcomes == BULGE)
        owners[fit.window][on_or_near & _may_be_of(fit, image.cells)[image.faces[fit.window]]] = number
    for number, fit in reversed(list(enumerate(fits, 1))):
        owners[fit.window][(fit.outcomes == MATCH) | (fit.outcomes == ROUGH)] = number
    pieces, count = ndimage.label(_left_over(owners, image.inside), EIGHT_NEIGHBOURS)
    explained = np.array([fit.explained for fit in fits])
    by_face = np.where(2 * explained.max(0) > image.cells, explained.argmax(0) + 1, 0)
    by_face[:FIRST_FACE] = 0
    # Where a part's own face runs on a little past its model, that is its blurred edge and no second object.
    blurred_edge = (by_face[image.faces] > 0) & ndimage.maximum_filter(owners > 0, 5)
    sizes = np.bincount(pieces[(image.faces >= FIRST_FACE) & ~blurred_edge], minlength=count + 1)
    sizes[0] = 0
    # Less than `least` may be the error of a fit, and is no evidence of a further object. Once there is such evidence,
    # every object-sized set is reported: a part that others hide shows in several small pieces.
    large = sizes >= (image.fewest_cells if sizes.max() >= least else least)
    numbers = np.where(large, len(fits) + large.cumsum(), 0)
    _fill(owners, pieces, numbers, image.faces, by_face)
    _give_to_nearest(owners, pieces, image.inside, image.fewest_cells)
    return owners, len(fits) + int(large.sum())


def _may_be_of(fit: Fit, cells: Array) -> Array:
    """For each face, whether its cells at a fit's rim may be the part's, and not those of what the part lies on."""
    is_own = own_faces(fit.tallies, cells, fit.assessment.matched) | (2 * fit.explained > cells)
    is_own[LOOSE] = True
    return is_own


def _give_to_nearest(owners: Array, pieces: Array, inside: Array, fewest_cells: float) -> None:
    """Share out each piece that still has so many cells with no owner, such as a steep wall that is on no face."""
    unowned = (inside != 0) & (owners == 0)
    is_wanted = np.bincount(pieces[unowned]) >= fewest_cells
    if is_wanted.any():
        unowned[unowned] = is_wanted[pieces[unowned]]
        rows, cols = ndimage.distance_transform_edt(owners == 0, return_distances=False, return_indices=True)
        owners[unowned] = owners[rows[unowned], cols[unowned]]


@host
def _left_over(owners: Array, inside: Array) -> Array:
    """The region's cells that have no owner, and the cells outside it next to them, which bridge small gaps."""
    left = np.zeros(owners.shape, np.bool_)
    for y in range(owners.shape[0]):
        for x in range(owners.shape[1]):
            if inside[y, x] and not owners[y, x]:
                left[y, x] = True
                for row in range(max(y - 1, 0), min(y + 2, owners.shape[0])):
                    for col in range(max(x - 1, 0), min(x + 2, owners.shape[1])):
                        left[row, col] |= not inside[row, col]
    return left


@host
def _fill(owners: Array, pieces: Array, numbers: Array, faces: Array, by_face: Array) -> None:
    """Give each piece its number. A cell of any other piece goes to the object that has its face, if one has."""
    for y in range(owners.shape[0]):
        for x in range(owners.shape[1]):
            if not owners[y, x]:
                owners[y, x] = numbers[pieces[y, x]] or by_face[faces[y, x]]
