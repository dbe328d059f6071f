"""Teaching: model each part, simulate scans of it, learn the rules, and find which parts can be confused."""

import dataclasses
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from gpurange.common.devices import resolve_device
from gpurange.config import Config
from gpurange.errors import InputError
from gpurange.geometry.meshes import Mesh
from gpurange.image import RangeImage
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.known_objects import KnownObject, Lookalike
from gpurange.recognition.library import Library
from gpurange.recognition.measuring import largest_faces
from gpurange.recognition.models import Model, directions
from gpurange.recognition.pipeline import search_regions
from gpurange.recognition.teaching.from_samples import study_samples
from gpurange.recognition.teaching.induction import learn
from gpurange.recognition.teaching.modelling import whole_model
from gpurange.recognition.teaching.simulation import Sensor, SimulatedScan, simulate_scans
from gpurange.recognition.teaching.sources import Source, check_assumed_units, resolve
from gpurange.segmentation.pipeline import segment
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_TRIAL_EVERY = 3  # simulated scans, once each way of lying has been tried


class _Study(NamedTuple):
    """A model, and what its simulated scans need."""

    model: Model
    sight: Array | None
    sensor: Sensor


def teach(
    parts: Mapping[str, Source],
    *,
    like: RangeImage | None = None,
    library: Library | None = None,
    background: RangeImage | None = None,
    scale: float | None = None,
    progress: Callable[[str], None] | None = None,
    config: Config | None = None,
    device: str = "auto",
) -> Library:
    """Make a library that recognises these parts and gives their poses.

    Parameters
    ----------
    parts
        By name: a mesh file, a `Mesh`, a `Solid`, or a list of scans that show the part.
    like
        Any scan from the sensor that will be used. It gives the resolution and the noise.
    library
        The parts are added to those of this library, which is not changed. A name that it has is taught anew.
    background
        The empty scene of the sample scans. A flat belt or table does not need one.
    scale
        Millimetres a unit of the mesh files.
    progress
        Called with a line for each step. By default the lines go to standard error if it is a terminal.
    config
        How scans will be segmented.
    device
        "auto", "cpu", "cuda" or "cuda:1".

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> gr.teach({"wedge": examples.solid("wedge")}).names
    ('wedge',)
    """
    if library is not None and not (isinstance(library, Library) and library.taught):
        raise InputError("parts can be added only to a library that was taught; teach them all, or leave library out")
    teacher = _Teacher(Config() if config is None else config, resolve_device(device), progress or _to_terminal)
    sources, sensor = resolve(parts, scale), None if like is None else teacher.sensor_like(like)
    if sensor is not None:
        check_assumed_units(sources, sensor.pitch)
    known = {part.name: part for part in library.objects} if library else {}
    studies: dict[str, list[_Study]] = {}
    for number, (name, source) in enumerate(sources.items(), 1):
        teacher.say(f"Studying {name} ({number} of {len(sources)})")
        try:
            known[name], studies[name] = teacher.study(name, source, sensor, background)
        except InputError as error:
            raise InputError(f"part {name}: {error}") from None
    teacher.say("Learning the rules")
    learnt = learn(list(known.values()))
    lookalikes = [
        alike for alike in (library.lookalikes if library else ()) if not {alike.part, alike.other} & {*studies}
    ]
    for number, name in enumerate(studies if len(known) > 1 else (), 1):
        teacher.say(f"Trying {name} against the others ({number} of {len(sources)})")
        lookalikes += teacher.lookalikes(name, studies[name], learnt)
    return dataclasses.replace(learnt, lookalikes=tuple(lookalikes))


class _Teacher(NamedTuple):
    config: Config
    device: Device
    say: Callable[[str], None]

    def foreground(self, image: RangeImage, background: RangeImage | None = None) -> Foreground:
        return Foreground(
            segment(image, background=background, config=self.config, device=self.device.name), self.device
        )

    def sensor_like(self, image: RangeImage) -> Sensor:
        foreground = self.foreground(image)
        if not len(foreground.scene.face_table):
            raise InputError("the scan given as like shows no surface; give any ordinary scan from the sensor")
        return Sensor.like(foreground)

    def study(
        self, name: str, source: Mesh | Sequence[RangeImage], sensor: Sensor | None, background: RangeImage | None
    ) -> tuple[KnownObject, list[_Study]]:
        if isinstance(source, Mesh):
            size = math.dist(*source.bounds)
            sensor = sensor or Sensor.usual(size)
            studies = [_Study(whole_model(source, sensor.allowance(size), self.device), None, sensor)]
            known = KnownObject(name, models=(studies[0].model,))
        else:
            samples = study_samples(name, source, lambda scan: self.foreground(scan, background), self.device)
            known, sensor = samples.known, sensor or samples.sensor
            studies = [_Study(model, sight, sensor) for model, sight in samples.sights]
        views = [*known.views] + [
            largest_faces(foreground, region)
            for study in studies
            for foreground, region, _ in self._simulate_scans(study)
        ]
        if not any(len(view.faces) for view in views):
            raise InputError("the sensor would see no face of it; check its size and its unit")
        return dataclasses.replace(known, diameter=max(map(_diameter, known.models)), views=tuple(views)), studies

    def lookalikes(self, name: str, studies: list[_Study], library: Library) -> Iterator[Lookalike]:
        sides, tried = defaultdict(list), 0
        for study in studies:
            scans = list(self._simulate_scans(study, _TRIAL_EVERY))
            searches = search_regions([(scan.foreground, scan.region) for scan in scans], library, self.device)
            tried += len(scans)
            for scan, search in zip(scans, searches, strict=True):
                fits = [fit for one in search.selected for fit in (one.fit, *search.selector.equals(one))]
                for other in {library.names[library.owners[fit.model]] for fit in fits} - {name}:
                    sides[other].append(tuple(scan.side.round(3).tolist()))
        yield from (Lookalike(name, other, tuple(sides[other]), tried) for other in sorted(sides))

    def _simulate_scans(self, study: _Study, every: int = 1) -> Iterator[SimulatedScan]:
        return simulate_scans(*study, self.config, self.device, every)


def _diameter(model: Model) -> float:
    vertices = model.mesh.vertices
    return float(pdist(vertices[[np.argmax(vertices @ direction) for direction in directions(200)]]).max())


def _to_terminal(line: str) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(line, file=sys.stderr)
