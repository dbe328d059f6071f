"""The evidence for an object that a model's fit has already named or rejected. It is weighed only if it is read."""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpurange.recognition.detection import Deferred, Explanation
from gpurange.recognition.evidence import weigh_all
from gpurange.recognition.library import Library
from gpurange.recognition.measuring import ObjectFaces
from gpurange_kernels.runtime.language import Array


@dataclass(slots=True, eq=False)
class UnweighedEvidence(Deferred):
    """It keeps neither the scene nor the scan alive."""

    library: Library
    part: int | None
    """The one whose model fits the object best, if any does at all."""
    is_named: bool
    face_table: Array
    boundary_table: Array | None
    faces: ObjectFaces | Array
    """From another process they come as the bytes of their pickle, so that receiving a result costs one array."""

    def explain(self) -> Explanation:
        library = self.library
        faces = self.faces if isinstance(self.faces, ObjectFaces) else pickle.loads(self.faces.data)
        weighing = weigh_all(faces.features(self.face_table, self.boundary_table), library)
        ranking = np.argsort(-weighing.similarities, kind="stable")[:2].tolist()
        part = ranking[0] if self.part is None else self.part
        others = [library.names[other] for other in ranking if other != part]
        return Explanation(
            runner_up=next(iter(others), None) if self.is_named else library.names[part],
            similarity=float(weighing.similarities[part]),
            evidence=weighing.evidence_for(part, library),
            faces=faces.own_labels(self.face_table),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        faces = self.faces
        if isinstance(faces, ObjectFaces):
            narrow = faces._replace(faces=faces.faces.astype(np.min_scalar_type(len(faces.labels))))
            faces = np.frombuffer(pickle.dumps(narrow, pickle.HIGHEST_PROTOCOL), np.uint8)
        return type(self), (self.library, self.part, self.is_named, self.face_table, self.boundary_table, faces)
