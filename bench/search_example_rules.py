"""Search for the example parts' rules of major evidence, and write them below the hand-written ones in rules.toml.

A rule is a box in the space of the features of one face, or of a pair of faces. Each view has a worth, which is
positive if it shows the rule's part. It is negative if it shows another part, one of the four strangers, a random solid
or a stretched plug. A rule's gain is the worth of the views in which it fires.

The search is sequential covering. It starts small boxes round faces in views that no rule covers yet, moves one bound
at a time to where the gain is greatest, keeps the best box, and repeats. At the end each rule is fitted again, given
all the others. Its views come from a seed that the tests and the experiments do not use.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import parser_for
from hoffman_experiments import random_solid, stretched

import gpurange as gr
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.representation import PairFeatures, PatchFeatures, Representation
from gpurange.recognition.rule_detections import representations
from gpurange.recognition.rules import SENSES
from gpurange.synthetic import examples

MARKER = "# Major evidence. bench/search_example_rules.py writes everything below this line.\n"
SEED = 1986

# The worth of a view that a rule should not fire in, where a view of the rule's own part is worth 1.
OTHER_PART, STRANGER, RANDOM_SOLID, STRETCHED_PLUG = -1.5, -5.0, -0.08, -1.2
AGAIN = 0.12  # a view of the part keeps this share of its worth for each rule that already covers it
WRONG_AGAIN = 0.3  # likewise for any other view, in which a second rule does less harm than the first
LEAST_GAIN = 0.0015  # of a rule, as a share of the part's views
STARTS = 12  # boxes of each kind that are fitted for each rule
REFITS = 2  # times that each rule is fitted again at the end
SWEEPS = 3  # over all the bounds of a box

# Features are compared in steps, each about as much as the feature varies between two like views.
STEPS = {"area": 0.3, "span": 6.0, "normal_angle": 10.0, "min_distance": 8.0, "max_distance": 3.0}  # area by its log
FIRST_SIZE, REACH = 1.0, 8.0  # steps from its start to a box's bounds: at first, and at most
MARGIN = 0.3  # steps by which a rule's bounds lie beyond what was seen of its part
GUARD = 0.2  # steps beyond what was seen of its part within which other things count against it


class Column(NamedTuple):
    """Something that a box bounds from above. A lower bound is an upper bound on the feature's negative."""

    subject: str
    """The rule's field: "face", "other" or "pair"."""
    name: str
    """A feature in STEPS, or a word in SENSES. The column of a word is 0 for a face of that sense, and otherwise 1."""
    sign: int = 1


def face_columns(subject: str) -> list[Column]:
    sizes = [Column(subject, name, sign) for name in ("span", "area") for sign in (-1, 1)]
    return [*sizes, *(Column(subject, word) for word in SENSES)]


ONE_FACE = face_columns("face")
TWO_FACES = [
    *(Column("pair", name, sign) for name in ("max_distance", "min_distance", "normal_angle") for sign in (-1, 1)),
    *face_columns("face"),
    *face_columns("other"),
]


class Instances(NamedTuple):
    """The faces, or the ordered pairs of faces, in many views."""

    columns: list[Column]
    values: np.ndarray
    """(columns, instances), in steps."""
    views: np.ndarray
    """The view that each instance is in."""

    @property
    def is_feature(self) -> np.ndarray:
        """For each column, whether it is a number and not a sense."""
        return np.array([column.name in STEPS for column in self.columns])

    def within(self, bounds: np.ndarray) -> "Instances":
        rows = np.flatnonzero(self.values[0] <= bounds[0])
        for values, bound in zip(self.values[1:], bounds[1:], strict=True):
            rows = rows[values[rows] <= bound]
        return Instances(self.columns, self.values[:, rows], self.views[rows])


class Box(NamedTuple):
    kind: Instances
    """All the faces, or all the pairs."""
    bounds: np.ndarray
    views: np.ndarray
    """Those in which it fires."""


def instances_of(views: Sequence[Representation], columns: list[Column]) -> Instances:
    faces, others, pairs, owners = [], [], [], []
    for number, view in enumerate(views):
        count = len(view.patches)
        first, second = np.nonzero(np.eye(count) == (columns == ONE_FACE))  # each face once, or each pair both ways
        faces.append(view.patches[first])
        others.append(view.patches[second])
        pairs.append(view.pairs[first, second])
        owners.append(np.full(len(first), number))
    records = {
        "face": PatchFeatures(*np.concatenate(faces).T),
        "other": PatchFeatures(*np.concatenate(others).T),
        "pair": PairFeatures(*np.concatenate(pairs).T),
    }

    def values_of(column: Column) -> np.ndarray:
        record = records[column.subject]
        if column.name in SENSES:
            low, high = SENSES[column.name]["sense"]
            return (record.sense < low) | (record.sense > high)
        feature = getattr(record, column.name)
        return column.sign * (np.log(feature) if column.name == "area" else feature) / STEPS[column.name]

    values = np.array([values_of(column) for column in columns], np.float32)
    known = np.isfinite(values).all(0)
    return Instances(columns, np.ascontiguousarray(values[:, known]), np.concatenate(owners)[known])


def fitted(kind: Instances, bounds: np.ndarray, worth: np.ndarray, random: np.random.Generator) -> Box:
    """Coordinate ascent: each bound in turn goes to where the box's gain is greatest, with the others held."""
    near = kind.within(bounds + REACH - FIRST_SIZE)
    bounds = bounds.astype(np.float32)
    broken = (near.values > bounds[:, None]).sum(0, dtype=np.int8)  # how many bounds each instance breaks
    for column in np.concatenate([random.permutation(len(bounds)) for _ in range(SWEEPS)]):
        values = near.values[column]
        broken -= values > bounds[column]
        rows = np.flatnonzero(broken == 0)
        rows = rows[np.argsort(values[rows], kind="stable")]
        # As the bound rises, each view enters the box with its first instance.
        rows = rows[np.sort(np.unique(near.views[rows], return_index=True)[1])]
        if len(rows):
            gains = np.cumsum(worth[near.views[rows]])
            can_end_here = np.diff(values[rows], append=np.inf) > 0
            bounds[column] = values[rows[np.where(can_end_here, gains, -np.inf).argmax()]]
        broken += values > bounds[column]
    return Box(kind, bounds, np.unique(near.views[broken == 0]))


def search(views: list[Representation], first_worth: np.ndarray) -> list[Box]:
    """The rules of the part whose views have a positive worth, the one that covers the most views first."""
    is_own, random = first_worth > 0, np.random.default_rng(SEED)
    kinds = [instances_of(views, columns) for columns in (ONE_FACE, TWO_FACES)]
    for kind in kinds:  # the instances of other things come nearer to every bound
        kind.values[:] -= np.float32(GUARD) * np.outer(kind.is_feature, ~is_own[kind.views])

    def worth_given(boxes: list[Box]) -> np.ndarray:
        times_covered = sum(np.bincount(box.views, minlength=len(views)) for box in boxes)
        return first_worth * np.where(is_own, AGAIN, WRONG_AGAIN) ** times_covered

    def best_box(worth: np.ndarray, earlier: Sequence[Box] = ()) -> Box | None:
        starts = [(box.kind, box.bounds) for box in earlier]
        for kind in kinds:
            # Large faces are the most repeatable, so they are drawn the most often.
            areas = kind.values[[column[1:] == ("area", 1) for column in kind.columns]][:, own := is_own[kind.views]]
            odds = worth[kind.views[own]] ** 2 * np.exp(STEPS["area"] * areas.min(0))
            for row in random.choice(np.flatnonzero(own), STARTS, p=odds / odds.sum()):
                starts.append((kind, kind.values[:, row] + FIRST_SIZE * kind.is_feature))
        best = max((fitted(*start, worth, random) for start in starts), key=lambda box: worth[box.views].sum())
        return best if worth[best.views].sum() >= LEAST_GAIN * is_own.sum() else None

    boxes: list[Box] = []
    while box := best_box(worth_given(boxes)):
        boxes.append(box)
    for _ in range(REFITS * len(boxes)):
        oldest = boxes.pop(0)
        if box := best_box(worth_given(boxes), [oldest]):
            boxes.append(box)
    return sorted(boxes, key=lambda box: -is_own[box.views].sum())


def as_toml(part: str, number: int, box: Box) -> str:
    bounds = dict(zip(box.kind.columns, box.bounds.tolist(), strict=True))

    def interval(subject: str, name: str) -> str:
        low, high = (sign * (bounds[subject, name, sign] + MARGIN) * STEPS[name] for sign in (-1, 1))
        if name == "area":
            return f"area = [{round(math.exp(low), -1):.0f}, {round(math.exp(high), -1):.0f}]"
        return f"{name} = [{round(low if name == 'normal_angle' else max(low, 0))}, {round(high)}]"

    lines, nouns = [], []
    for subject in ("face", "other") if box.kind.columns == TWO_FACES else ("face",):
        sense = next((word for word in SENSES if bounds[subject, word, 1] == 0), None)
        fields = [f'sense = "{sense}"'] * bool(sense) + [interval(subject, name) for name in ("area", "span")]
        lines.append(f"{subject} = {{ {', '.join(fields)} }}")
        nouns.append(f"a {sense} face" if sense else "a face")
    if box.kind.columns == TWO_FACES:
        fields = [interval("pair", name) for name in ("normal_angle", "min_distance", "max_distance")]
        lines.append(f"pair = {{ {', '.join(fields)} }}")
    title = " and ".join(nouns).replace("a face and a face", "two faces")
    return "\n".join(["", "[[rule]]", f'name = "{part} {number}: {title}"', *lines, f"weights = {{ {part} = 1 }}", ""])


def major_evidence(views: dict[str, list[Representation]]) -> str:
    """The text of all the rules, given the views of each part and of each kind of counterexample."""
    worths = dict.fromkeys(examples.PARTS, OTHER_PART) | dict.fromkeys(examples.STRANGERS, STRANGER)
    worths |= {"random": RANDOM_SOLID, "wider": STRETCHED_PLUG, "longer": STRETCHED_PLUG}
    objects, rules = gr.Library.load(examples.RULES).objects, []
    names = [name for name in views for _ in views[name]]
    merged = {
        angle: [view.merged(angle) for some in views.values() for view in some]
        for angle in {known.merge_angle for known in objects}
    }
    for known in objects:
        worth = np.array([1.0 if name == known.name else worths[name] for name in names])
        boxes = search(merged[known.merge_angle], worth)
        rules += [as_toml(known.name, number, box) for number, box in enumerate(boxes, 1)]
    return "".join(rules)


def solids_to_view(count: int) -> dict[str, list[gr.Solid]]:
    """One for each view."""
    random, plug = np.random.default_rng(SEED), examples.solid("plug")
    return {
        **{name: [examples.solid(name)] * count for name in examples.PARTS},
        **{name: [examples.solid(name)] * (count // 2) for name in examples.STRANGERS},
        "random": [random_solid(random) for _ in range(3 * count)],
        "wider": [stretched(plug, 1.1, 1)] * (count // 3),
        "longer": [stretched(plug, 1, 1.1)] * (count // 3),
    }


def views_of(solids: Sequence[gr.Solid], stream: int) -> list[Representation]:
    """One of each solid, segmented by Hoffman's method and by the default in turn, since the rules serve both."""
    views = []
    for number, solid in enumerate(solids):
        config = gr.Config() if number % 2 else gr.Config.hoffman()
        scene = gr.segment(examples.scan(solid, (SEED, stream, number)).image, config=config)
        silhouettes = [seen for _, seen in representations(Foreground(scene))]
        views += sorted(silhouettes, key=lambda seen: seen.patch.area.sum())[-1:]
    return views


def main(arguments: Sequence[str] | None = None) -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--views", type=int, default=1200, help="of each part")
    parser.add_argument("--output", type=Path, default=examples.RULES, help="(default: the example rules themselves)")
    options = parser.parse_args(arguments)
    solids = solids_to_view(options.views)
    views = {name: views_of(solids[name], stream) for stream, name in enumerate(solids)}
    by_hand, _, _ = examples.RULES.read_text("utf-8").partition(MARKER)
    options.output.write_text(by_hand + MARKER + major_evidence(views), "utf-8")


if __name__ == "__main__":
    main()
