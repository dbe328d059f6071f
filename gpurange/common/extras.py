"""The optional packages, and the extras that bring them."""

import importlib
import importlib.util
from typing import Any

from gpurange.errors import InputError

EXTRAS = {
    "3mf": ("lxml", "networkx"),
    "arrow": ("pyarrow",),
    "batch": ("cryptography", "distributed", "filelock", "fsspec", "pyarrow"),
    "e57": ("pye57",),
    "exr": ("OpenEXR",),
    "kmeans": ("sklearn",),
    "mat": ("h5py",),
    "model": ("shapely",),
    "multigpu": ("dask_cuda",),
    "pcd": ("pypcd4",),
    "plot": ("matplotlib",),
    "ply": ("plyfile",),
    "ros": ("rosbags",),
    "step": ("cascadio",),
    "tiff": ("imagecodecs",),
}


def is_installed(extra: str) -> bool:
    return all(map(importlib.util.find_spec, EXTRAS[extra]))


def require(module: str, purpose: str, *extras: str) -> Any:
    """The module, or an error that says what needs it and that any one of these extras brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        choices = " or ".join(f"'gpurange[{extra}]'" for extra in extras)
        raise InputError(
            f"{purpose} needs the package {module.partition('.')[0]}; run: pip install {choices}"
        ) from error
