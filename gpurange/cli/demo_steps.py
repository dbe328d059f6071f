"""The steps of `gpurange demo`. Each runs the product on rendered scans, and compares the result with the truth."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from scipy.spatial import KDTree

import gpurange as gr
from gpurange.synthetic import demo_cell, examples
from gpurange.synthetic.demo_cell import Item

_BELT_FRAMES, _IN_BIN = 3, 8
_RIGHT_POSE = 1.0  # millimetres from the true surface


class Step(NamedTuple):
    """One job, and the scan that shows it."""

    name: str
    title: str
    account: str
    """What was done, and how it compares with the truth."""
    correct: bool
    scene: gr.Scene
    detections: gr.Detections


class Trial(NamedTuple):
    """One example part for Hoffman's rules, and what was found in its scan."""

    part: str
    known: bool
    """Whether the library has rules for it."""
    scene: gr.Scene
    detections: gr.Detections

    @property
    def correct(self) -> bool:
        """It came back as one object: under its own name if it is known, and otherwise under none."""
        return [found.name for found in self.detections] == [self.part if self.known else None]


class Line:
    """The simulated production line, with its parts taught from their CAD models."""

    def __init__(self, config: gr.Config | None, device: str, seed: int) -> None:
        self._config, self._device, self._random = config, device, np.random.default_rng(seed)
        self.models = demo_cell.cad_models()
        self.library = gr.teach(self.models, like=self._scan([]), config=config, device=device, progress=lambda _: None)
        self.empty_bin = self._scan([demo_cell.empty_bin()])  # no step needs it; it is saved for --background

    def run_belt(self) -> Step:
        parts = [*self.models.items(), (None, demo_cell.stranger())]
        frames = [demo_cell.on_belt(parts[n:] + parts[:n], self._random) for n in range(_BELT_FRAMES)]
        with gr.Pipeline(self.library, config=self._config, device=self._device) as pipeline:
            results = list(pipeline.map([self._scan(items) for items in frames]))
        errors, rejected = [], 0
        for items, result in zip(frames, results, strict=True):
            if result.error is not None:
                raise result.error
            errors += [_match(found, items)[1] for found in result.detections if found.name]
            rejected += sum(found.name is None for found in result.detections) == 1
        right, total = [error for error in errors if error < _RIGHT_POSE], len(self.models) * len(frames)
        account = (
            f"In {len(frames)} scans of a belt, {len(right)} of {total} parts were named and posed, at worst "
            f"{max(right, default=0):.2f} mm from the truth. A part that was never taught was left unknown "
            f"{rejected} of {len(frames)} times."
        )
        correct = len(right) == len(errors) == total and rejected == len(frames)
        scene, detections = cast(gr.Scene, results[0].scene), cast(gr.Detections, results[0].detections)
        return Step("belt", "Name and pose", account, correct, scene, detections)

    def inspect(self) -> Step:
        items = demo_cell.on_belt([("plate", self.models["plate"]), ("plate", demo_cell.damaged_plate())], self._random)
        scene = gr.segment(self._scan(items), config=self._config, device=self._device)
        with tempfile.TemporaryDirectory() as folder:
            (checks := Path(folder, "checks.toml")).write_text(demo_cell.CHECKS, "utf-8")
            parts = gr.inspect(scene, self.library, tolerance=demo_cell.TOLERANCE, checks=checks, device=self._device)
        left_to_right = sorted(cast(list[gr.Inspection], parts), key=lambda part: part.region.corner[1])
        account = (
            f"Two plates were compared with their CAD model, to a tolerance of {demo_cell.TOLERANCE:g} mm. The one on "
            f"the right was made with a dent {demo_cell.DENT_DEPTH:.2f} mm deep, and a bore of "
            f"{demo_cell.WORN_BORE:.2f} mm where the drawing has {demo_cell.BORE:g}."
        )
        correct = [part.verdict for part in left_to_right] == ["pass", "fail"]
        if correct and (damaged := left_to_right[1]).defects and (bore := damaged.measurements["bore"].value):
            account += (
                f" It fails, with the dent measured as {-damaged.defects[0].depth:.2f} mm and the bore as "
                f"{bore:.2f} mm. The other plate passes."
            )
        return Step("inspection", "Inspect", account, correct, scene, parts)

    def pick_from_bin(self) -> Step:
        """The first detection is the best to pick. It is taken out, and the bin is scanned again until it is empty."""
        parts = list(self.models.items())
        items = demo_cell.in_bin([parts[number % len(parts)] for number in range(_IN_BIN)], self._random)
        scans, errors = [], []
        for _ in range(_IN_BIN):
            image = self._scan([demo_cell.empty_bin(), *items])
            scene = gr.segment(image, config=self._config, device=self._device)
            scans.append((scene, detections := gr.recognize(scene, self.library, device=self._device)))
            index, error = _match(detections[0], items) if detections else (0, np.inf)
            if error > _RIGHT_POSE:
                break
            del items[index]
            errors.append(error)
        first_scene, first_detections = scans[0]
        account = (
            f"A bin was scanned, object 1 was taken out, and so on: {len(errors)} of its {_IN_BIN} parts were picked, "
            f"at worst {max(errors, default=0):.2f} mm from the truth. This is the first scan, with the parts numbered "
            "in picking order."
        )
        if any(found.name is None for found in first_detections):
            account += " The unknowns are what shows of parts underneath, which get a name when enough of them is seen."
        return Step("bin", "Pick from a bin", account, not items, first_scene, first_detections)

    def _scan(self, items: Sequence[Item]) -> gr.RangeImage:
        return demo_cell.scan(items, self._random)


def _match(found: gr.Detection, items: Sequence[Item]) -> tuple[int, float]:
    """The item that a detection is of, and the farthest that its pose puts a vertex from one of that item's."""
    errors = np.full(len(items), np.inf)
    for index, item in enumerate(items):
        if found.pose is not None and item.name == found.name:
            # The nearest vertex counts, since a symmetric part has several poses that are all right.
            motion = np.linalg.solve(item.pose, found.pose)
            errors[index] = (
                KDTree(item.mesh.vertices).query(item.mesh.vertices @ motion[:3, :3].T + motion[:3, 3])[0].max()
            )
    return int(errors.argmin()), float(errors.min())


def hoffman_trials(*, config: gr.Config | None = None, device: str = "auto", seed: int = 0) -> Iterator[Trial]:
    """Each example part and one stranger, seen from a random direction by his sensor, and named by rules alone."""
    library = gr.Library.load(examples.RULES)
    for number, part in enumerate((*examples.PARTS, examples.STRANGERS[0])):
        image = examples.scan(examples.solid(part), (seed, number), device).image
        scene = gr.segment(image, config=config, device=device)
        yield Trial(part, part in library.names, scene, gr.recognize(scene, library))


def hoffman_step(trials: Sequence[Trial]) -> Step:
    account = (
        f"A file of rules can name parts with no model, as in Hoffman's thesis. Of {len(trials) - 1} example parts and "
        f"a stranger, each seen from a random direction by his coarse sensor, {sum(trial.correct for trial in trials)} "
        f"of {len(trials)} came out right. This is the {trials[1].part}."
    )
    correct = all(trial.correct for trial in trials)
    return Step("rules", "Name by rules", account, correct, trials[1].scene, trials[1].detections)
