"""Grouping, in its order: contours, planes, neighbours, beliefs."""

import numbers
import os

from gpurange.config import Config
from gpurange.errors import InputError
from gpurange.geometry.contours import trace_contours
from gpurange.grouping.beliefs import Beliefs
from gpurange.grouping.instances import find_pairs
from gpurange.grouping.network import Network
from gpurange.grouping.planes import measure_planes
from gpurange.grouping.sight import Sight
from gpurange.grouping.structure import Structure
from gpurange.image import RangeImage
from gpurange.segmentation.pipeline import segment
from gpurange.segmentation.scene import Scene

_MOST_DETAIL = 1e9


def group(
    scan: RangeImage | Scene,
    *,
    network: Network | str | os.PathLike[str] = "default",
    detail: float = 0.0,
    config: Config | None = None,
    device: str = "auto",
) -> Structure:
    """Find which faces meet in corners, continue each other or hide each other, and how sure that is.

    `network` is "default", "liscano", a TOML file or a Network. Relief of up to `detail` millimetres is overlooked,
    so that a brick wall is one surface. A Scene brings its own settings.
    """
    network, detail = network if isinstance(network, Network) else Network.load(network), checked_detail(detail)
    if isinstance(scan, Scene) and config not in (None, scan.config):
        raise InputError("a Scene is already segmented; give config= to segment, or pass scene.image")
    scene = scan if isinstance(scan, Scene) else segment(scan, config=config, device=device)
    sight = Sight.of(scene)
    contours = trace_contours(sight.labels)
    planes = measure_planes(scene, sight, contours, detail)
    pairs = find_pairs(scene, sight, contours, planes, detail, network.look_behind)
    return Structure(scene, Beliefs(network, pairs))


def checked_detail(detail: float) -> float:
    if isinstance(detail, bool) or not isinstance(detail, numbers.Real) or not 0 <= float(detail) <= _MOST_DETAIL:
        raise InputError(f"detail is {detail!r}; give the millimetres of relief to overlook, 0 or more")
    return float(detail)
