"""Grouping, in its order: contours, planes, neighbours, beliefs."""

import numbers
import os

from gpurange.config import Config
from gpurange.errors import InputError
from gpurange.geometry.contours import trace_contours
from gpurange.grouping.adjacency import find_pairs
from gpurange.grouping.beliefs import Beliefs
from gpurange.grouping.host_scan import HostScan
from gpurange.grouping.network import Network
from gpurange.grouping.planes import measure_planes
from gpurange.grouping.structure import Structure
from gpurange.image import RangeImage
from gpurange.segmentation.pipeline import segment
from gpurange.segmentation.scene import Scene

_MOST_DETAIL = 1e9  # millimetres; it keeps squares of the detail finite


def group(
    scan: RangeImage | Scene,
    *,
    network: Network | str | os.PathLike[str] = "default",
    detail: float = 0.0,
    config: Config | None = None,
    device: str = "auto",
) -> Structure:
    """Find which faces meet in corners, continue each other or hide each other, and how sure that is.

    Parameters
    ----------
    scan : RangeImage or Scene
        An image is segmented first. A Scene brings its own settings.
    network : Network, str or path
        The formations to look for: "default", "liscano", or a TOML file.
    detail : float
        Millimetres of relief to overlook, so that a brick wall is one surface. At 0, only noise is overlooked.
    config : Config, optional
        The settings for segmenting an image.
    device : str
        Where to segment it: "auto", "cpu" or "cuda". Grouping itself runs on the CPU.

    Returns
    -------
    Structure
        In millimetres and degrees, in the input's frame.

    Examples
    --------
    A roof, whose two slopes meet at a right angle:

    >>> import numpy as np, gpurange as gr
    >>> heights = -abs(np.indices((60, 80))[1] - 39.5)
    >>> structure = gr.group(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))
    >>> [(relation.faces, relation.status) for relation in structure.relations]
    [((1, 2), 'connected')]
    """
    network = network if isinstance(network, Network) else Network.load(network)
    detail = checked_detail(detail)
    if isinstance(scan, Scene) and config not in (None, scan.config):
        raise InputError("a Scene is already segmented; give config= to segment, or pass scene.image")
    scene = scan if isinstance(scan, Scene) else segment(scan, config=config, device=device)
    host_scan = HostScan.of(scene)
    contours = trace_contours(host_scan.labels)
    planes = measure_planes(scene, host_scan, contours, detail)
    pairs = find_pairs(scene, host_scan, contours, planes, detail, network.look_behind)
    return Structure(scene, Beliefs(network, pairs))


def checked_detail(detail: float) -> float:
    if isinstance(detail, bool) or not isinstance(detail, numbers.Real) or not 0 <= float(detail) <= _MOST_DETAIL:
        raise InputError(f"detail is {detail!r}; give the millimetres of relief to overlook, 0 or more")
    return float(detail)
