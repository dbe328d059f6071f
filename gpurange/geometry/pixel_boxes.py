"""Rectangles of an image's pixels."""

Box = tuple[slice, slice]
"""Its rows and its columns, so that `image[box]` is a view of it."""


def grown(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """A box with a margin round it, as far as an image of this shape has it."""
    rows, cols = box
    return (
        slice(max(rows.start - margin, 0), min(rows.stop + margin, shape[0])),
        slice(max(cols.start - margin, 0), min(cols.stop + margin, shape[1])),
    )


def are_near(one: Box, other: Box, reach: int) -> bool:
    """Whether two boxes overlap once one of them is grown by `reach` pixels."""
    return all(a.start < b.stop + reach and b.start < a.stop + reach for a, b in zip(one, other, strict=True))
