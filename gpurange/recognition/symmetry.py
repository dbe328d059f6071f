"""The rotations that leave a part as it was, and the one pose that stands for all that they relate."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpurange_kernels.runtime.language import Array

_REVERSED = 0.02  # of a trace: an axis this near to its opposite leaves no turn the least
_SKEW = 0.07 * np.array([[0.0, -0.8, 0.5], [0.8, 0.0, -0.3], [-0.5, 0.3, 0.0]])
"""The choice among symmetric poses has to jump somewhere. This moves the jumps a few degrees off the square angles,
at which parts often lie."""


@dataclass(frozen=True, eq=False, repr=False)
class Symmetry:
    """The rotations that leave a part as it was, in the frame of its mesh. Each is about `centre`, in millimetres.

    A Symmetry is false if the part has none.

    Examples
    --------
    >>> import numpy as np
    >>> print(Symmetry(rotations=np.array([np.eye(3), np.diag([-1.0, -1.0, 1.0])])))
    2 poses look the same
    """

    rotations: Array = field(default_factory=lambda: np.eye(3)[None])
    """(n, 3, 3), the identity first."""
    axes: Array = field(default_factory=lambda: np.zeros((0, 3)))
    """Those about which any turn will do: none, one, or for a ball three."""
    centre: Array = field(default_factory=lambda: np.zeros(3))

    def __bool__(self) -> bool:
        return len(self.rotations) > 1 or len(self.axes) > 0

    def __repr__(self) -> str:
        return f"<Symmetry: {self}>"

    def __str__(self) -> str:
        if len(self.axes) > 1:
            return "any rotation"
        if len(self.axes):
            axis = ", ".join(f"{component:z.2f}" for component in self.axes[0])
            return f"any turn about ({axis})" + (", and end over end" if len(self.rotations) > 1 else "")
        return f"{len(self.rotations)} poses look the same" if self else "none"

    def to_dict(self) -> dict[str, Any]:
        return {"words": str(self)} | {name: value.tolist() for name, value in vars(self).items()}

    def angles(self, direction: Array, others: Array) -> Array:
        """Radians from a unit vector to each of (n, 3) others, after the symmetry that brings it nearest."""
        turned = self.rotations @ direction
        if not len(self.axes):
            return np.arccos(np.clip((others @ turned.T).max(1), -1, 1))
        ours, theirs = (np.arccos(np.clip(vectors @ self.axes[0], -1, 1)) for vectors in (turned, others))
        return np.abs(theirs[:, None] - ours).min(1) * (len(self.axes) == 1)

    def canonical(self, rotation: Array) -> Array:
        """Of the rotations (model to scan) that look like this one, the nearest to no rotation at all."""
        if len(self.axes) > 1:
            return np.eye(3)
        options = rotation @ self.rotations
        if len(self.axes):
            options = np.array([_least_turned(option, self.axes[0]) for option in options])
        return options[np.argmax((options * (np.eye(3) + _SKEW)).sum((1, 2)))]


def _least_turned(rotation: Array, axis: Array) -> Array:
    """`rotation` after the turn about `axis` that gives the greatest trace, or where none does, a fixed direction."""
    along, swing = np.outer(axis, axis), np.cross(np.eye(3), axis)
    across = np.eye(3) - along
    cosine, sine = np.trace(rotation @ across), np.trace(rotation @ swing)
    if np.hypot(cosine, sine) < _REVERSED:  # the axis is reversed
        fixed = across[np.argmin(np.abs(axis))]
        cosine, sine = fixed @ rotation @ fixed, fixed @ rotation @ swing @ fixed
    return rotation @ (along + (across * cosine + swing * sine) / np.hypot(cosine, sine))
