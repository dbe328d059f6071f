"""The methods by which a result draws and converts itself.

The generic functions here know no result. `gpurange.report` is a plug-in that registers their implementations, and it
is loaded when a result first asks, so that segmenting and recognising never load Pillow, Jinja or Arrow.
"""

import functools
import importlib
from typing import Any

from gpurange.errors import InputError


@functools.singledispatch
def draw(result: Any, ax: Any) -> Any:
    raise InputError(f"{result!r} has no picture; print it instead")


@functools.singledispatch
def as_html(result: Any, caption: str) -> str | None:
    return None  # a notebook then prints the result's repr


@functools.singledispatch
def as_arrow(result: Any) -> Any:
    raise InputError(f"{result!r} has no rows; check its error first")


@functools.singledispatch
def as_dict(result: Any) -> dict[str, Any]:
    raise NotImplementedError(f"the fields of a {type(result).__name__} are not described")


def _load_plugin(name: str) -> None:
    importlib.import_module(f"gpurange.report.{name}")


def described_fields(result: Any) -> dict[str, Any]:
    """For a result's `to_dict`: the fields that `gpurange.report.descriptions` gives it in JSON."""
    _load_plugin("dictionaries")
    return as_dict(result)


class Drawable:
    """A result that draws itself in a notebook and on Matplotlib axes."""

    def plot(self, ax: Any = None) -> Any:
        """Draw the result over its scan. This needs the extra ``[plot]``.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        matplotlib.axes.Axes
            Its x is the scan's column and its y the scan's row, in pixels.

        Examples
        --------
        >>> import numpy as np
        >>> from matplotlib.figure import Figure
        >>> import gpurange as gr
        >>> image = gr.RangeImage.from_height(np.zeros((20, 30)), pitch=(1, 1), scale=1)
        >>> image.plot(Figure().subplots()).images[0].get_extent()
        [-0.5, 29.5, 19.5, -0.5]
        """
        _load_plugin("notebooks")
        return draw(self._presented(), ax)

    def _repr_html_(self) -> str | None:
        _load_plugin("notebooks")
        return as_html(self._presented(), repr(self))

    def _presented(self) -> Any:
        """The result to draw or convert. A result that holds several others picks one of them."""
        return self


class Tabular(Drawable):
    """A result that also converts itself to a table."""

    def to_arrow(self) -> Any:
        """Convert the result to a table. This needs the extra ``[arrow]``.

        Returns
        -------
        pyarrow.Table
            A row for each return, face, object or relation, in millimetres and degrees. Faces, objects and relations
            have the columns of the datasets that `batch` writes.

        Examples
        --------
        >>> import gpurange as gr
        >>> image = gr.RangeImage.from_height([[float("nan"), 2.0]], pitch=(3, 1), scale=1)
        >>> image.to_arrow().to_pylist()
        [{'row': 0, 'col': 1, 'x': 3.0, 'y': 0.0, 'z': 2.0}]
        """
        _load_plugin("arrow")
        return as_arrow(self._presented())
