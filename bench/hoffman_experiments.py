"""Hoffman's experiments, on our own objects at his resolution and noise.

python bench/hoffman_experiments.py [--seed N] [--views N] [--clustering global|local|kmeans]
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from common import parser_for, share

import gpurange as gr
from gpurange.benchmark.agreement import overlap_table
from gpurange.benchmark.tables import Table
from gpurange.geometry.solids import Primitive
from gpurange.recognition.evidence import weigh
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.rule_detections import representations
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.hoffman.clustering import cluster_pixels
from gpurange.segmentation.hoffman.merging import absorb_small
from gpurange.segmentation.hoffman.patches import find_patches
from gpurange.segmentation.hoffman.strategy import label_groups
from gpurange.synthetic import examples
from gpurange_kernels.runtime.device import CPU

EVALUATION_SEED = 19860531
"""For the published figures. Develop rules on other seeds."""

VIEWS = 31
OVERLAP = 0.8
# Restriction, probability, then his counts: known views misnamed and rejected, and strangers named.
PERTURBATIONS = [
    ("A", 0.3, 1, 1, 0),
    ("A", 0.6, 2, 4, 1),
    ("A", 1.0, 2, 5, 1),
    ("B", 0.3, 3, 0, 3),
    ("B", 0.6, 6, 0, 3),
    ("C", 0.5, 7, 5, 3),
]
DRAWS = 20


class View(NamedTuple):
    part: str
    truth: gr.Rendering
    scene: gr.Scene


def views(solids: Sequence[gr.Solid], count: int, seed: tuple[int, ...], config: gr.Config) -> Iterator[View]:
    """Of each solid in turn, from directions drawn uniformly from the sphere."""
    for number in range(count):
        solid = solids[number % len(solids)]
        truth = examples.scan(solid, (*seed, number))
        yield View(solid.name, truth, gr.segment(truth.image, config=config))


def outcome(part: str, names: Sequence[str | None]) -> str:
    if list(names) == [part]:
        return "right"
    if not any(names):
        return "rejected"
    return "split" if set(names) <= {part, None} else "misnamed"


def recognised(seen: Iterator[View] | list[View], library: gr.Library) -> Counter[str]:
    return Counter(outcome(view.part, [found.name for found in gr.recognize(view.scene, library)]) for view in seen)


def overlaps(view: View, labels: np.ndarray) -> np.ndarray:
    """Pixels shared by each true face (rows) and each patch (columns)."""
    return overlap_table(view.truth.labels, labels)[1:, 1:]


def face_counts(view: View, labels: np.ndarray) -> Counter[str]:
    """A face is one patch when the two cover 80% of each other. Faces too small to be reported do not count."""
    shared, sizes = overlaps(view, labels), np.array([face.pixels for face in view.truth.faces])
    whole = ((shared >= OVERLAP * sizes[:, None]) & (shared >= OVERLAP * shared.sum(0))).any(1)
    counted = sizes >= view.scene.config.min_face_pixels
    return Counter(faces=int(counted.sum()), whole=int(whole[counted].sum()))


def unmerged_labels(view: View) -> np.ndarray:
    """The connected pieces of the clusters, with the small ones absorbed."""
    frames = Frames([view.truth.image], view.scene.config, CPU)
    patches, graphs = find_patches(frames, cluster_pixels(frames))
    absorb_small(graphs[0], frames.config.min_face_pixels)
    return frames.crop(label_groups(frames, patches, graphs, 1)[0].labels)[0]


def segmentation_rates(seen: list[View]) -> Iterator[tuple[str, str, str]]:
    before, after, senses = Counter(), Counter(), Counter()
    for view in seen:
        if view.scene.config.clustering != "local":
            before += face_counts(view, unmerged_labels(view))
        after += face_counts(view, view.scene.labels)
        lies_in = overlaps(view, view.scene.labels).argmax(0)
        senses.update(face.sense == view.truth.faces[lies_in[face.label - 1]].sense for face in view.scene.faces)
    if before:
        yield "faces found as one patch, before merging", share(before["whole"], before["faces"]), "46%"
    yield "faces found as one patch, after merging", share(after["whole"], after["faces"]), "59%"
    yield "patches with the right sense", share(senses[True], senses.total()), "61%"


def perturbed(library: gr.Library, restriction: str, probability: float, random: np.random.Generator) -> gr.Library:
    """Move weights by 0.5. Under A no major evidence is made or unmade, under B it may be made, and under C either."""
    weights = library.weights
    steps = random.choice((-0.5, 0.5), weights.shape)
    steps[weights == -1], steps[weights == 1] = 0.5, -0.5 if restriction == "C" else 0
    if restriction == "A":
        steps[weights == 0.5] = -0.5
    weights = weights + steps * (random.random(weights.shape) < probability)
    columns = (dict(zip(library.names, column, strict=True)) for column in weights.T)
    rules = (dataclasses.replace(rule, weights=column) for rule, column in zip(library.rules, columns, strict=True))
    return gr.Library(library.objects, tuple(rules))


def perturbation_rows(known: list[View], strangers: list[View], library: gr.Library, seed: int) -> Iterator[list[str]]:
    """Each count is the mean over DRAWS perturbations. As in the thesis, a view gets one decision."""

    def decide(view: View, silhouettes: list, changed: gr.Library) -> str:
        verdicts = (weigh(seen, changed) for _, seen in silhouettes)
        return outcome(view.part, [None if v.objection else changed.names[v.ranking[0]] for v in verdicts])

    random = np.random.default_rng(seed)
    groups = [[(view, list(representations(Foreground(view.scene)))) for view in group] for group in (known, strangers)]
    for restriction, probability, *his in PERTURBATIONS:
        libraries = [perturbed(library, restriction, probability, random) for _ in range(DRAWS)]
        parts, others = (Counter(decide(*view, changed) for changed in libraries for view in g) for g in groups)
        ours = parts["misnamed"], parts["rejected"], others["misnamed"]
        yield [restriction, str(probability), *(f"{a / DRAWS:.1f} ({b})" for a, b in zip(ours, his, strict=True))]


def stretched(solid: gr.Solid, across: float, along: float) -> gr.Solid:
    """Scaled along z and across it, for a solid whose primitives are not rotated."""
    factors = np.array([across, across, along])
    primitives = (
        Primitive(p.shape, tuple(p.size * factors), tuple(np.multiply(p.radii, across)), tuple(p.at * factors))
        for p in solid.primitives
    )
    return gr.Solid(f"stretched {solid.name}", tuple(primitives))


def random_solid(random: np.random.Generator) -> gr.Solid:
    """Two or three overlapping primitives of the parts' size, square to each other; a third one is cut away."""
    primitives = []
    for number in range(random.integers(2, 4)):
        shape = str(random.choice(["box", "box", "cylinder", "cylinder", "sphere", "cone"]))
        a, b, c = random.uniform(20, 60 if number == 2 else 105, 3).tolist()
        radii = {"box": (0, 0), "cone": (a / 2, a / 8)}.get(shape, (a / 2, a / 2))
        size = {"box": (a, b, c), "sphere": (a, a, a)}.get(shape, (a, a, c))
        at, rotate = random.uniform(-0.3, 0.3, 3) * min(size) * (1 + number), 90.0 * random.integers(2, size=3)
        primitives.append(Primitive(shape, size, radii, tuple(at), tuple(rotate), number == 2))
    return gr.Solid("random", tuple(primitives))


def rejection(counts: Counter[str]) -> str:
    return share(counts["rejected"], counts.total())


def recognition_rows(known: Counter[str], strangers: Counter[str]) -> Iterator[tuple[str, str, str]]:
    yield "views recognised", share(known["right"], known.total()), "30 of 31"
    yield "rejected, misnamed, split in two", f"{known['rejected']}, {known['misnamed']}, {known['split']}", "1, 0, 0"
    yield "views of the four strangers rejected", rejection(strangers), "4 of 4"


def print_table(title: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(Table(title, head, list(rows)).markdown(), flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seed", type=int, default=EVALUATION_SEED, help="of every view (default: the evaluation's)")
    parser.add_argument("--views", type=int, default=2000, help="of the ten parts, in the large sample")
    parser.add_argument("--clustering", choices=("global", "local", "kmeans"), default="global")
    options = parser.parse_args(arguments)
    if options.seed < 0 or options.views < 10:
        parser.error("give a seed of 0 or more, and at least 10 views")
    seed, count, library = options.seed, options.views, gr.Library.load(examples.RULES)
    config = dataclasses.replace(gr.Config.hoffman(), clustering=options.clustering)
    parts, others = ([examples.solid(name) for name in names] for names in (examples.PARTS, examples.STRANGERS))
    head = ("", "our objects", "Hoffman's objects")

    known, strangers = list(views(parts, VIEWS, (seed, 0), config)), list(views(others, len(others), (seed, 1), config))
    rows = [*recognition_rows(recognised(known, library), recognised(strangers, library)), *segmentation_rates(known)]
    print_table(f"His experiment: seed {seed}, {options.clustering} clustering", head, rows)
    print_table(
        f"Perturbed weights: the mean of {DRAWS} draws, with his one draw in brackets",
        ("restriction", "probability", "misnamed of 31", "rejected of 31", "strangers named of 4"),
        list(perturbation_rows(known, strangers, library, seed)),
    )

    def sample(solids: list[gr.Solid], size: int, stream: int) -> Counter[str]:
        return recognised(views(solids, size, (seed, stream), config), library)

    random, plug = np.random.default_rng((seed, 4)), examples.solid("plug")
    rows = [
        *recognition_rows(sample(parts, count, 2), sample(others, count * 2 // 5, 3)),
        (
            "random solids rejected",
            rejection(sample([random_solid(random) for _ in range(count // 4)], count // 4, 5)),
            "",
        ),
        ("plug 10% wider, rejected", rejection(sample([stretched(plug, 1.1, 1)], count // 10, 6)), "1 of 1"),
        ("plug 10% longer, rejected", rejection(sample([stretched(plug, 1, 1.1)], count // 10, 7)), "1 of 1"),
    ]
    print_table("A large sample of further views", head, rows)


if __name__ == "__main__":
    main()
