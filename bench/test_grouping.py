"""Grouping beside segmenting, and its cost as the faces multiply.

    pytest bench/test_grouping.py

`python bench/test_grouping.py FIRST LAST` scores the walls of rendered rooms with those seeds.
"""

import sys
from pathlib import Path

import numpy as np
import pytest

import gpurange as gr
from gpurange.synthetic.patterns import tilted_tiles
from gpurange.synthetic.sensors import Sensor

sys.path.append(str(Path(__file__).parents[1] / "tests" / "grouping"))
from grouping_scenes import furnished_room, wall_errors, walls_found

STAGES = {
    "relations": lambda scene: gr.group(scene).relations,
    "groups and corners": lambda scene: [(found.groups, found.corners) for found in [gr.group(scene)]],
    "hypergraph": lambda scene: gr.group(scene).hypergraph,
    "model": lambda scene: gr.group(scene).model(),
}


def tiles(across, down, size):
    """Square faces at random tilts and heights. A third are level with each other, so that there are groups."""
    random = np.random.default_rng(0)
    heights = tilted_tiles(across, down, size, random, level_share=1 / 3)
    return gr.segment(Sensor(gr.Orthographic(1, 1), heights.shape, noise=0.05).scan(heights, random), device="cpu")


@pytest.mark.parametrize("stage", ["segment", *STAGES])
def test_a_room(timed, stage):
    image = furnished_room(3).image
    work, given = (gr.segment, image) if stage == "segment" else (STAGES[stage], gr.segment(image))
    timed("a 640 x 480 room", work, given)


@pytest.mark.parametrize("stage", ["relations", "groups and corners"])
@pytest.mark.parametrize(("across", "down"), [(12, 10), (40, 30), (120, 100)])
def test_ten_times_the_faces(timed, stage, across, down):
    scene = tiles(across, down, 16)
    timed(f"{stage}, {len(scene.face_table)} faces", STAGES[stage], scene)


def score_rooms(seeds):
    walls, angles, distances = [], [], []
    for room in map(furnished_room, seeds):
        found = walls_found(room, gr.group(room.image))
        walls += found.values()
        for errors, more in zip((angles, distances), wall_errors(room, found), strict=True):
            errors += more
    print(f"{len(walls)} walls, floors and ceilings, {sum(wall.pieces > 1 for wall in walls)} of them in pieces")
    print(f"{sum(wall.whole for wall in walls)} whole, {sum(not wall.pure for wall in walls)} joined to something else")
    print(f"{len(angles)} angles: {sum(angle > 1 for angle in angles)} off by over 1°, the worst by {max(angles):.2f}°")
    print(f"{len(distances)} distances: the worst off by {max(distances, default=0):.2%}")


if __name__ == "__main__":
    score_rooms(range(int(sys.argv[1]), int(sys.argv[2]) + 1))
