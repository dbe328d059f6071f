"""Teaching: model each part, rehearse scans of it, learn the rules, and find which parts can be confused."""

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
from gpurange.recognition.foreground import Setting
from gpurange.recognition.identifying import Inquiry, largest_faces
from gpurange.recognition.library import KnownObject, Library, Lookalike
from gpurange.recognition.models import Model
from gpurange.recognition.teaching.induction import learn
from gpurange.recognition.teaching.modelling import whole_model
from gpurange.recognition.teaching.rehearsing import Rehearsal, Sensor, rehearse
from gpurange.recognition.teaching.sample_scans import sample_canvas, sample_model
from gpurange.recognition.teaching.sources import Source, resolve
from gpurange.recognition.teaching.surveying import directions
from gpurange.segmentation.pipeline import segment
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_TRIAL_EVERY = 3  # rehearsals, once each way of lying has been tried


class _Study(NamedTuple):
    """A model, and what its rehearsals need."""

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
    """A library of these parts. Each is a mesh file, a `Mesh`, a `Solid`, or a list of scans that show it.

    `like` is any scan from the sensor that will be used, and gives its resolution and noise. The parts are added to
    those of `library`, which is not changed; a name that it has is taught anew. `background` is the empty scene of the
    sample scans, which a flat belt or table does not need. `scale` is millimetres a unit of the mesh files. `progress`
    is called with a line for each step; by default those go to standard error if it is a terminal.
    """
    if library is not None and not (isinstance(library, Library) and library.taught):
        raise InputError("parts can be added only to a library that was taught; teach them all, or leave library out")
    teacher = _Teacher(Config() if config is None else config, resolve_device(device), progress or _to_terminal)
    sources, sensor = resolve(parts, scale), None if like is None else teacher.sensor_like(like)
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

    def setting(self, image: RangeImage, background: RangeImage | None = None) -> Setting:
        return Setting(segment(image, background=background, config=self.config, device=self.device.name), self.device)

    def sensor_like(self, image: RangeImage) -> Sensor:
        setting = self.setting(image)
        if not len(setting.scene.face_table):
            raise InputError("the scan given as like shows no surface; give any ordinary scan from the sensor")
        return Sensor.like(setting)

    def study(
        self, name: str, source: Mesh | Sequence[RangeImage], sensor: Sensor | None, background: RangeImage | None
    ) -> tuple[KnownObject, list[_Study]]:
        studies, views = [], []
        if isinstance(source, Mesh):
            size = math.dist(*source.bounds)
            sensor = sensor or Sensor.usual(size)
            studies.append(_Study(whole_model(source, sensor.allowance(size), self.device), None, sensor))
        else:
            for index, scan in enumerate(source):
                canvas = sample_canvas(self.setting(scan, background), index)
                studies.append(_Study(*sample_model(canvas, index), sensor or Sensor.like(canvas.setting)))
                views.append(largest_faces(canvas.setting, canvas.region))
        views += [largest_faces(setting, region) for study in studies for setting, region, _ in self._rehearse(study)]
        if not any(len(view.faces) for view in views):
            raise InputError("the sensor would see no face of it; check its size and its unit")
        models = tuple(study.model for study in studies)
        return KnownObject(name, 0.0, max(map(_diameter, models)), models, tuple(views)), studies

    def lookalikes(self, name: str, studies: list[_Study], library: Library) -> Iterator[Lookalike]:
        sides, tried = defaultdict(list), 0
        for study in studies:
            for setting, region, side in self._rehearse(study, _TRIAL_EVERY):
                tried += 1
                for other in Inquiry(setting, region, library).contenders() - {name}:
                    sides[other].append(tuple(side.round(3).tolist()))
        yield from (Lookalike(name, other, tuple(sides[other]), tried) for other in sorted(sides))

    def _rehearse(self, study: _Study, every: int = 1) -> Iterator[Rehearsal]:
        return rehearse(*study, self.config, self.device, every)


def _diameter(model: Model) -> float:
    vertices = model.mesh.vertices
    return float(pdist(vertices[[np.argmax(vertices @ direction) for direction in directions(200)]]).max())


def _to_terminal(line: str) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(line, file=sys.stderr)
