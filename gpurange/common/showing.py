"""What lets results draw themselves and become tables.

The work is done in `gpurange.report`, which lies above every result. These methods import it when they are called:
the one import that points upward, so that segmenting and recognising never load what only showing needs.
"""

from typing import Any


class Drawn:
    """A result with something to show."""

    def plot(self, ax: Any = None) -> Any:
        """Draw it on Matplotlib axes, or on new ones, and return them. x is the column and y the row of the scan."""
        from gpurange.report.notebooks import plot

        return plot(self._shown(), ax)

    def _repr_html_(self) -> str | None:
        from gpurange.report.notebooks import to_html

        return to_html(self._shown(), repr(self))

    def _shown(self) -> Any:
        """What stands for it."""
        return self


class Tabulated(Drawn):
    """One that also has rows."""

    def to_arrow(self) -> Any:
        """A `pyarrow.Table`. Faces, detections and relations have the columns of the datasets that `batch` writes."""
        from gpurange.report.arrow import to_arrow

        return to_arrow(self._shown())
