"""The keys under which camera files and archives state the unit of a depth image, each with its own convention.

A `depth_scale` under 0.005 is metres per unit (RealSense), one of 100 or more is units per metre (Open3D), and one from
0.05 is millimetres per unit (BOP). Between 0.005 and 0.05 it is metres if the file has RealSense's `ppx`, or if the
scene then lies within 20 m.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gpurange.common.arrays import positive

UNIT_KEYS = ("scale_mm", "depth_scale", "depth_units", "depthmapfactor")
_METRE = 1000.0
_LEAST_UNITS_PER_METRE = 100
_AMBIGUOUS = 0.005, 0.05  # a depth_scale between these may be metres or millimetres per unit


class StatedUnit(NamedTuple):
    millimetres: float
    """Per stored unit."""
    or_else: float | None = None
    """The other reading of an ambiguous statement, 1,000 times smaller. The depths then tell which is meant."""


def unit_in(table: Mapping[str, Any]) -> StatedUnit | None:
    """The unit that a table with lower-case keys states under any of `UNIT_KEYS`."""
    key = next((key for key in UNIT_KEYS if key in table), None)
    if key is None:
        return None
    value = positive(table[key], f"its {key}")
    if key == "scale_mm":
        return StatedUnit(value)
    if key == "depthmapfactor" or (key == "depth_scale" and value >= _LEAST_UNITS_PER_METRE):  # ORB-SLAM, Open3D
        return StatedUnit(_rounded(_METRE / value))
    if value < _AMBIGUOUS[1]:  # RealSense counts metres per unit, and BOP millimetres
        is_realsense = value < _AMBIGUOUS[0] or key == "depth_units" or "ppx" in table
        return StatedUnit(_rounded(value * _METRE), None if is_realsense else value)
    return StatedUnit(value) if key == "depth_scale" else None


def _rounded(unit: float) -> float:
    """To the digits that a float32 holds, in which most such units were written."""
    return float(f"{unit:.6g}")
