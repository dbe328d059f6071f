"""Search for the example parts' rules of major evidence, and write them below the hand-written ones in rules.toml.

A rule is a box in the space of the features of one face, or of a pair of faces. The search is sequential covering:
grow boxes from faces of the views that no rule covers yet, for as long as they hold next to nothing else, keep
the one that covers the most new views, and repeat. The counterexamples are the other parts, the four strangers,
random solids and stretched plugs.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numba
import numpy as np
from common import parser_for
from hoffman_experiments import random_solid, stretched

import gpurange as gr
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.representation import Representation
from gpurange.recognition.rule_findings import representations
from gpurange.recognition.rules import SENSES
from gpurange.synthetic import examples

MARKER = "# Major evidence. bench/search_example_rules.py writes everything below this line.\n"
SEED = 1986  # of the views; the tests and the experiments use others
TRIES = 25  # boxes that are grown for each rule
FEWEST_NEW_VIEWS = 0.002  # the share of a part's views that a rule must add
# The shares of their views in which one rule may fire.
IN_OTHER_PARTS, IN_RANDOM_SOLIDS, IN_STRETCHED_PLUGS = 0.0002, 0.008, 0.005

# Features are compared in steps, each about as much as the feature varies between two like views.
AREA_STEP = 0.3  # of its natural logarithm
STEPS = {"sense": 0.5, "area": AREA_STEP, "span": 6.0, "normal_angle": 10.0, "min_distance": 8.0, "max_distance": 3.0}
REACH = 5.0  # steps from the face that a box was grown from
MARGIN = 0.4  # steps by which a rule's bounds lie beyond what was seen of its part
STRANGER_MARGIN = 0.5  # steps by which strangers must lie beyond it, since they have no rules to outweigh a false one

FACE_COLUMNS = [("face", name) for name in ("sense", "area", "span")]
PAIR_COLUMNS = [
    *FACE_COLUMNS,
    *(("other", name) for _, name in FACE_COLUMNS),
    *(("pair", name) for name in ("normal_angle", "min_distance", "max_distance")),
]


@numba.njit
def rows_within(table: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    rows, count = np.empty(len(table), np.int64), 0
    for row in range(len(table)):
        for column in range(table.shape[1] - 1, -1, -1):  # the last columns are the most telling
            if not low[column] <= table[row, column] <= high[column]:
                break
        else:
            rows[count] = row
            count += 1
    return rows[:count]


class Instances(NamedTuple):
    """The faces, or the ordered pairs of faces, in some views."""

    features: np.ndarray
    """(instances, columns), in steps."""
    views: np.ndarray

    def near(self, centre: np.ndarray, reach: float) -> "Instances":
        rows = rows_within(self.features, centre - reach, centre + reach)
        return Instances(self.features[rows], self.views[rows])

    def views_in(self, low: np.ndarray, high: np.ndarray) -> set[int]:
        return set(self.views[rows_within(self.features, low, high)].tolist())


class Box(NamedTuple):
    columns: list[tuple[str, str]]
    low: np.ndarray
    high: np.ndarray

    def including(self, point: np.ndarray) -> "Box":
        return Box(self.columns, np.minimum(self.low, point), np.maximum(self.high, point))

    def widened(self, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """A rule asks for one sense, or for none."""
        is_open = np.array([name == "sense" for _, name in self.columns]) & (self.high > self.low)
        margins = np.where(is_open, np.inf, margin)
        return self.low - margins, self.high + margins


def instances_of(views: Sequence[Representation], columns: list[tuple[str, str]]) -> Instances:
    tables = []
    for view in views:
        count = len(view.patches)
        first, second = np.nonzero(np.eye(count) == (columns == FACE_COLUMNS))  # each face once, or each pair twice
        places = {"face": (view.patch, first), "other": (view.patch, second), "pair": (view.pair, (first, second))}
        values = [getattr(places[key][0], name)[places[key][1]] for key, name in columns]
        steps = [
            (np.log(v) if name == "area" else v) / STEPS[name] for v, (_, name) in zip(values, columns, strict=True)
        ]
        tables.append(np.column_stack(steps))
    features, owners = np.concatenate(tables), np.repeat(np.arange(len(views)), [len(table) for table in tables])
    known = np.isfinite(features).all(1)
    return Instances(features[known], owners[known])


class Counterexamples(NamedTuple):
    views: list[Representation]
    allowed: float
    """The share of them in which one rule may fire."""
    margin: float = MARGIN
    """Steps round a box within which they count."""


class Cases(NamedTuple):
    """What a rule for one part should hold of, and what it seldom may, with the views allowed and the margin."""

    columns: list[tuple[str, str]]
    own: Instances
    against: list[tuple[Instances, float, float]]

    def grow(self, start: np.ndarray) -> Box | None:
        """Take in the part's nearest instance in each view, the nearest first, unless that lets in too much else."""
        own = self.own.near(start, REACH)
        against = [(some.near(start, REACH + margin), allowed, margin) for some, allowed, margin in self.against]
        box, tried = None, set()
        for row in np.argsort(np.square(own.features - start).sum(1)).tolist():
            if own.views[row] not in tried:
                tried.add(own.views[row])
                larger = (box or Box(self.columns, start, start)).including(own.features[row])
                if all(len(some.views_in(*larger.widened(margin))) <= allowed for some, allowed, margin in against):
                    box = larger
                    tried |= own.views_in(box.low, box.high)
                elif box is None:
                    break
        return box


def search(own: list[Representation], against: list[Counterexamples]) -> Iterator[Box]:
    kinds = [
        Cases(
            columns,
            instances_of(own, columns),
            [(instances_of(views, columns), allowed * len(views), margin) for views, allowed, margin in against],
        )
        for columns in (FACE_COLUMNS, PAIR_COLUMNS)
    ]
    random, uncovered = np.random.default_rng(SEED), np.ones(len(own), bool)
    while True:
        best, most = None, FEWEST_NEW_VIEWS * len(own)
        for cases in kinds:
            starts = cases.own.features[uncovered[cases.own.views]]
            if not len(starts):
                continue
            # Large faces are the most repeatable, so they are drawn the most often.
            areas = np.exp(AREA_STEP * starts[:, [name == "area" for _, name in cases.columns]].min(1))
            for start in random.choice(starts, min(TRIES, len(starts)), replace=False, p=areas / areas.sum()):
                if box := cases.grow(start):
                    views = list(cases.own.views_in(*box.widened(MARGIN)))
                    if uncovered[views].sum() > most:
                        best, most = (box, views), uncovered[views].sum()
        if best is None:
            return
        uncovered[best[1]] = False
        yield best[0]


def as_toml(part: str, number: int, box: Box) -> str:
    tables: dict[str, list[str]] = {key: [] for key, _ in box.columns}
    nouns = {"face": "a face", "other": "a face"}
    for (key, name), low, high in zip(box.columns, *box.widened(MARGIN), strict=True):
        low, high = low * STEPS[name], high * STEPS[name]
        if name != "sense":
            low, high = (math.exp(low), math.exp(high)) if name == "area" else (low, high)
            low = low if name == "normal_angle" else max(low, 0)
            tables[key].append(f"{name} = [{round(low)}, {round(high)}]")
        elif math.isfinite(low):
            sense = next(word for word, bounds in SENSES.items() if low < bounds["sense"][0] < high)
            tables[key].append(f'sense = "{sense}"')
            nouns[key] = f"a {sense} face"
    title = " and ".join(nouns[key] for key in tables if key in nouns).replace("a face and a face", "two faces")
    lines = [f"{key} = {{ {', '.join(bounds)} }}" for key, bounds in tables.items()]
    return "\n".join(
        ["", "[[rule]]", f'name = "{part}: {title} ({number})"', *lines, f"weights = {{ {part} = 1 }}", ""]
    )


def views_of(solids: Sequence[gr.Solid], stream: int) -> list[Representation]:
    """One of each solid, segmented by Hoffman's method and by the default in turn, since the rules serve both."""
    views = []
    for number, solid in enumerate(solids):
        config = gr.Config() if number % 2 else gr.Config.hoffman()
        scene = gr.segment(examples.scan(solid, (SEED, stream, number)).image, config=config)
        silhouettes = [seen for _, seen in representations(Foreground(scene))]
        views += sorted(silhouettes, key=lambda seen: seen.patch.area.sum())[-1:]
    return views


def major_evidence(views: dict[str, list[Representation]], against: list[Counterexamples]) -> str:
    rules = []
    for known in gr.Library.load(examples.RULES).objects:
        others = [view for name, some in views.items() if name != known.name for view in some]
        own = [view.merged(known.merge_angle) for view in views[known.name]]
        merged = [
            Counterexamples([view.merged(known.merge_angle) for view in some], allowed, margin)
            for some, allowed, margin in (Counterexamples(others, IN_OTHER_PARTS), *against)
        ]
        rules += [as_toml(known.name, number, box) for number, box in enumerate(search(own, merged), 1)]
    return "".join(rules)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--views", type=int, default=600, help="of each part; there are three times as many solids")
    count, random = parser.parse_args(arguments).views, np.random.default_rng(SEED)
    counts = dict.fromkeys(examples.PARTS, count) | dict.fromkeys(examples.STRANGERS, count // 4)
    views = {name: views_of([examples.solid(name)] * counts[name], stream) for stream, name in enumerate(counts)}
    solids = views_of([random_solid(random) for _ in range(3 * count)], len(views))
    plug = examples.solid("plug")
    plugs = [stretched(plug, 1.1, 1)] * (count // 4) + [stretched(plug, 1, 1.1)] * (count // 4)
    against = [
        Counterexamples(views_of(plugs, len(views) + 1), IN_STRETCHED_PLUGS),
        Counterexamples([view for name in examples.STRANGERS for view in views.pop(name)], 0, STRANGER_MARGIN),
        Counterexamples(solids, IN_RANDOM_SOLIDS),
    ]
    by_hand, _, _ = examples.RULES.read_text("utf-8").partition(MARKER)
    examples.RULES.write_text(by_hand + MARKER + major_evidence(views, against), "utf-8")


if __name__ == "__main__":
    main()
