"""How far a run is, and how it ended."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpurange.io.units import describe

_EXAMPLES = 10


class Failure(NamedTuple):
    path: str
    scan: int
    """Its index in the file."""
    error: str


@dataclass
class Summary:
    """Of the inputs that a run was given, including those that an earlier run did."""

    inputs: int = 0
    reused: int = 0
    """Inputs whose results were there already."""
    finished: int = 0
    """Inputs that have their rows, `reused` included."""
    passed_over: int = 0
    """Files in the folders whose endings are not those of scans."""
    scans: int = 0
    errors: int = 0
    unknowns: int = 0
    parts: Counter[str] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    """With inspection, the objects by "pass", "fail" and "unknown"."""
    devices: Counter[str] = field(default_factory=Counter)
    """Scans by where they were done."""
    assumed: Counter[str] = field(default_factory=Counter)
    """Scans that state no unit, by the unit that they were taken to be in."""
    failures: list[Failure] = field(default_factory=list)
    """The first ten errors."""
    seconds: float = 0.0
    """Of this run alone."""

    def count(self, scans: dict[str, list], objects: list[dict[str, Any]]) -> None:
        """Take in columns of the `scans` dataset, and those scans' rows in `detections`."""
        failed = [Failure(*row) for row in zip(scans["path"], scans["index"], scans["error"], strict=True) if row[2]]
        self.finished += len(set(scans["path"]))
        self.scans += len(scans["path"])
        self.errors += len(failed)
        self.failures = sorted(self.failures + failed)[:_EXAMPLES]
        names = [found["name"] for found in objects]
        self.verdicts.update(filter(None, (found.get("verdict") for found in objects)))
        self.unknowns += names.count(None)
        self.parts.update(filter(None, names))
        self.devices.update(filter(None, scans["device"]))
        units = zip(scans["unit"], scans["unit_from"], strict=True)
        self.assumed.update(describe(unit) for unit, origin in units if origin == "assumed")


COUNTED = ["path", "index", "error", "device", "unit", "unit_from"]
COUNTED_OF_OBJECTS = ["path", "name", "verdict"]
