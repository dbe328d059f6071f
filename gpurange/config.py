"""Settings."""

import dataclasses
import numbers
import os
import warnings
from dataclasses import dataclass
from typing import Literal, cast, get_args

from gpurange.common.toml_fields import Fields
from gpurange.errors import InputError

Clustering = Literal["local", "global", "kmeans"]


@dataclass(frozen=True, kw_only=True)
class Config:
    """How to segment. No setting is a length: those follow from each scan's noise and pixel pitch.

    Parameters
    ----------
    clustering : str
        "local" merges tiles; "global" is Hoffman's CLUSTER; "kmeans" puts cuML or scikit-learn in CLUSTER's place.
    min_face_pixels : int
        The smallest face worth reporting, and the smallest speck that background removal leaves.
    smoothing_passes : int
        Of the smoothing that keeps edges, ahead of labelling and of background removal. Each clustering has its own.
    merge_angle : float
        Under "global" and "kmeans", touching patches whose mean normals are within these degrees are one face.
        "local" does not use it, and warns if it is set.

    Examples
    --------
    >>> Config(min_face_pixels=200).clustering
    'local'
    """

    clustering: Clustering = "local"
    min_face_pixels: int = 40
    smoothing_passes: int = 2
    merge_angle: float = 20.0

    def __post_init__(self) -> None:
        if self.clustering not in get_args(Clustering):
            raise InputError(f"clustering is {self.clustering!r}; give one of {', '.join(get_args(Clustering))}")
        self._check("min_face_pixels", int, 1, 2**31 - 1)
        self._check("smoothing_passes", int, 0, 100)
        self._check("merge_angle", float, 0, 180)
        if self.clustering == "local" and self.merge_angle != Config.merge_angle:
            warnings.warn(
                'merge_angle has no effect under clustering="local", whose angles follow from the scan\'s noise; '
                'leave it out, or give clustering="global"',
                stacklevel=3,
            )

    def _check(self, name: str, kind: type, least: int, most: int) -> None:
        value = getattr(self, name)
        wanted, words = (numbers.Integral, "a whole number") if kind is int else (numbers.Real, "a number")
        if isinstance(value, bool) or not isinstance(value, wanted) or not least <= cast(float, value) <= most:
            raise InputError(f"{name} is {value!r}; give {words} from {least} to {most}")
        object.__setattr__(self, name, kind(value))

    @classmethod
    def hoffman(cls) -> "Config":
        """The method and the constants of Hoffman's thesis."""
        return cls(clustering="global", min_face_pixels=40, smoothing_passes=2, merge_angle=20.0)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Config":
        """From a TOML file whose keys are the settings' names; the others keep their defaults."""
        settings = Fields.read(path)
        settings.allow([field.name for field in dataclasses.fields(cls)])
        try:
            return cls(**settings.table)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
