import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpurange as gr

HEIGHTS = np.random.default_rng(0).normal(0, 1, (6, 7)).round(3)
HEIGHTS[0, 0] = HEIGHTS[2, 3:5] = HEIGHTS[4, -1] = np.nan
HEIGHTS[1, 1] = 0
ROW, COL = np.mgrid[:6, :7]


def lines_of(values, delimiter=",", blank="", mark=".", quote=""):
    return [
        delimiter.join(blank if np.isnan(v) else quote + str(v).replace(".", mark) + quote for v in row)
        for row in np.asarray(values).tolist()
    ]


def saved(folder, lines, encoding="utf-8", newline="\n"):
    (folder / "a.csv").write_bytes((newline.join(lines) + newline).encode(encoding))
    return folder / "a.csv"


def with_axes(values, corner="Y\\X"):
    x, y = -1.5 + 0.25 * np.arange(values.shape[1]), 10 + 0.5 * np.arange(len(values))
    return [corner + "," + lines_of([x])[0], *lines_of(np.c_[y, values])]


def on_axes(values):
    return np.where(np.isnan(values)[..., None], np.nan, np.dstack([-1.5 + 0.25 * COL, 10 + 0.5 * ROW, values]))[::-1]


def x3p(path, values, kind="D", step=1.0, valid=None, folder="", listed=False, lateral="I"):
    def axis(name, form, data, increment, offset):
        fields = {"AxisType": form, "DataType": data, "Increment": increment, "Offset": offset}
        return f"<{name}>{''.join(f'<{key}>{value}</{key}>' for key, value in fields.items())}</{name}>"

    axes = (
        axis("CX", lateral, "D", 2.5e-4, -1.5e-3)
        + axis("CY", lateral, "D", 5e-4, 0.01)
        + axis("CZ", "A", kind, step, "")
    )
    link = "<PointDataLink>bindata/data.bin</PointDataLink>"
    link += "" if valid is None else "<ValidPointsLink>bindata/valid.bin</ValidPointsLink>"
    data = "".join(f"<Datum>{'' if np.isnan(v) else v}</Datum>" for v in values.ravel().tolist())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            f"{folder}main.xml",
            f'<p:ISO5436_2 xmlns:p="http://www.opengps.eu/2008/ISO5436_2"><Record1><Axes>{axes}</Axes></Record1><Record3>'
            f"<MatrixDimension><SizeX>{values.shape[1]}</SizeX><SizeY>{len(values)}</SizeY><SizeZ>1</SizeZ></MatrixDimension>"
            + (f"<DataList>{data}</DataList>" if listed else f"<DataLink>{link}</DataLink>")
            + "</Record3></p:ISO5436_2>",
        )
        archive.writestr(
            f"{folder}bindata/data.bin", values.astype({"I": "<i2", "L": "<i4", "F": "<f4", "D": "<f8"}[kind]).tobytes()
        )
        if valid is not None:
            archive.writestr(f"{folder}bindata/valid.bin", np.packbits(valid, bitorder="little").tobytes())
    return path


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    seed=st.integers(0, 999),
    dialect=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", " ."]),
    blank=st.sampled_from(["", "", "NaN", "#N/A", "***", "-", "na", " "]),
    quote=st.sampled_from(["", '"']),
    titles=st.sampled_from(
        [[], ["Scan 12, line 3; operator: Müller"], ["Date{0}2024-03-01", "Rows{0}6", ""], ["# export"]]
    ),
    footer=st.sampled_from([[], [""], ["", "End of data"]]),
    trailing=st.booleans(),
    saving=st.tuples(
        st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), st.sampled_from(["\n", "\r\n", "\r"])
    ),
)
def test_any_grid_as_programs_save_it(tmp_path_factory, seed, dialect, blank, quote, titles, footer, trailing, saving):
    rng, (delimiter, mark) = np.random.default_rng(seed), dialect
    values = rng.normal(0, 10.0 ** rng.integers(-6, 3), rng.integers(4, 9, 2))
    values[1:-1, :-1][rng.random(values.shape)[1:-1, :-1] < 0.3] = np.nan
    rows = lines_of(values, delimiter, blank if blank.strip() or delimiter != " " else "nan", mark, quote)
    lines = [title.format(delimiter) for title in titles] + [row + delimiter * trailing for row in rows] + footer
    image = gr.read(saved(tmp_path_factory.mktemp("csv"), lines, *saving), pitch=(1, 1))
    np.testing.assert_allclose(image.points[..., 2], values, atol=1e-6 * np.nanmax(np.abs(values)))
    assert (image.source.unit, image.source.unit_from) == (1, "assumed")


@pytest.mark.parametrize(
    "lines",
    [
        lines_of(HEIGHTS),
        lines_of(HEIGHTS, ", ", "nan"),
        lines_of(HEIGHTS, ",", "", ",", '"'),
        ["Part 7,,,,,,", ",,,,,,", *lines_of(HEIGHTS), ",,,,,,", "Checked,,,,,,"],
        ["7,6", *lines_of(HEIGHTS)],
        ["0,1,2,3,4,5,6", *lines_of(HEIGHTS)],
        [",0,1,2,3,4,5,6", *(f"{n},{line}" for n, line in enumerate(lines_of(HEIGHTS)))],
        [",".join("ABCDEFG"), *lines_of(HEIGHTS)],
    ],
)
def test_what_surrounds_a_grid_is_not_read_as_heights(lines, tmp_path):
    np.testing.assert_allclose(gr.read(saved(tmp_path, lines), pitch=(1, 2)).points[..., 2], HEIGHTS, atol=1e-6)


@pytest.mark.parametrize("corner", ["", "y/x [mm]", "Y\\X"])
def test_a_grid_with_axes_needs_no_pitch(corner, tmp_path, same):
    same(gr.read(saved(tmp_path, with_axes(HEIGHTS, corner))), on_axes(HEIGHTS), 1e-6)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_title_rows_may_state_the_unit_and_the_pitch(encoding, tmp_path):
    titles = ['"XY Calibration","741.3","nm"', '"Horizontal","7"', '"Unit","µm"', "", '"Height"']
    image = gr.read(saved(tmp_path, titles + lines_of(HEIGHTS, quote='"'), encoding))
    np.testing.assert_allclose(image.points[..., 2], HEIGHTS / 1000, atol=1e-9)
    assert (image.projection.dx, image.source.unit_from) == (pytest.approx(7.413e-4), "file")


def test_each_surface_of_a_gocator_recording(tmp_path, same, refused):
    lines = ["Info", "CSV Version,Sensor Count,XResolution,YResolution", "2,1,0.25,0.5", "End", ""]
    for title, values in (("Part", HEIGHTS), ("Part Intensity", HEIGHTS * 0 + 200), ("Part", HEIGHTS + 1)):
        lines += [title, "Frame,Source,Row Count,Column Count", "1,0,6,7", *with_axes(values), "End", ""]
    for image, values in zip(gr.read_all(saved(tmp_path, lines)), (HEIGHTS, HEIGHTS + 1), strict=True):
        same(image, on_axes(values), 1e-6)
        assert image.source.unit_from == "file"
    refused(saved(tmp_path, lines[:12]), "cut short")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([*lines_of(HEIGHTS)[:3], "1,2,3,4.x,5,6,7", *lines_of(HEIGHTS)], "line 4 has '4.x'"),
        ([*lines_of(HEIGHTS), "1,2,3,oops,5,6,7"], "line 7 has 'oops'"),
        ([*lines_of(HEIGHTS), "1,2,3"], "line 7 has 3 cells"),
        ([*lines_of(HEIGHTS), "Intensity", *lines_of(HEIGHTS)], "second grid"),
        ([*lines_of(HEIGHTS, ";"), "1,234;2;3;4;5;6;7"], "line 7 has a comma"),
        (["about " + lines_of(HEIGHTS)[1], *lines_of(HEIGHTS)], "line 1 has 'about"),
        ([*lines_of(HEIGHTS), ",".join(["1.5 mm"] * 7)], "line 7 has '1.5 mm'"),
        (["name,age", "Ann,three"], "no grid of numbers"),
        (["Y\\X,0,1,5,6", "0,1,1,1,1", "1,1,1,1,1"], "evenly spaced"),
    ],
)
def test_a_faulty_grid_is_refused_at_its_line(lines, cause, tmp_path, refused):
    refused(saved(tmp_path, lines), cause, pitch=(1, 1))


def test_a_grid_asks_for_what_it_lacks(tmp_path, refused):
    refused(saved(tmp_path, lines_of(HEIGHTS)), "give the pitch")
    refused(saved(tmp_path, lines_of(HEIGHTS), "utf-16-le"), "byte-order mark", pitch=(1, 1))
    path = saved(tmp_path, lines_of(np.nan_to_num(np.tile(HEIGHTS, (2, 2)), nan=-99999.9999)))
    refused(path, "as invalid any value", pitch=(0.1, 0.1))
    assert (~gr.read(path, pitch=(0.1, 0.1), invalid=-99999.9999).valid).sum() == 16


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 999), kind=st.sampled_from("ILFD"), folder=st.sampled_from(["", "scan/"]), listed=st.booleans()
)
def test_any_x3p_surface(tmp_path_factory, seed, kind, folder, listed):
    rng = np.random.default_rng(seed)
    counts, valid = rng.integers(-3000, 3000, (6, 7)), rng.random((6, 7)) < 0.8
    path = tmp_path_factory.mktemp("x3p") / "a.x3p"
    if kind in "IL" and not listed:
        x3p(path, counts, kind, 1e-6, valid, folder)
    else:
        x3p(path, np.where(valid, counts * 1e-6, np.nan), "D" if listed else kind, folder=folder, listed=listed)
    np.testing.assert_allclose(gr.read(path).points, on_axes(np.where(valid, counts / 1000, np.nan)), atol=1e-6)


@pytest.mark.parametrize(("factor", "step"), [(1, 1e-3), (1e-3, 1e-9)], ids=["a unit", "only a resolution"])
def test_the_increment_of_x3p_floats(factor, step, tmp_path, same):
    same(gr.read(x3p(tmp_path / "a.x3p", HEIGHTS * factor, step=step)), on_axes(HEIGHTS), 1e-6)


def test_x3p_with_absolute_axes_is_seen_from_above(tmp_path, same):
    image = gr.read(x3p(tmp_path / "a.x3p", np.dstack([COL, ROW, (HEIGHTS + 9) / 1000]), lateral="A"))
    same(image, on_axes(HEIGHTS + 9)[::-1], 1e-5)
    assert image.pose[2, 2] == pytest.approx(-1)


def test_a_truncated_x3p(tmp_path, refused):
    path = x3p(tmp_path / "a.x3p", HEIGHTS)
    path.write_bytes(path.read_bytes()[:500])
    refused(path, "cut short")


def test_a_tilted_plane_with_an_empty_corner_has_no_axes(tmp_path):
    plane = np.where(ROW + COL, 0.5 * ROW + 0.25 * COL, np.nan)
    np.testing.assert_allclose(gr.read(saved(tmp_path, lines_of(plane)), pitch=(1, 1)).points[..., 2], plane)


COUNTS = np.random.default_rng(1).integers(980, 1020, (6, 7))


def grouped(values, delimiter, separator=",", form=","):
    marks, quote = str.maketrans(",.", ",." if separator == "," else ".,"), '"' * (delimiter == ",")
    return [delimiter.join(quote + format(v, form).translate(marks) + quote for v in row) for row in values.tolist()]


@pytest.mark.parametrize(
    ("values", "delimiter", "separator"),
    [*((COUNTS, *marks) for marks in (",,", "\t,", " ,", ";,", ";.", "\t.")), (COUNTS + 250, "\t", ",")],
)
def test_a_mark_that_may_separate_thousands_is_asked_about(values, delimiter, separator, tmp_path, refused):
    path = saved(tmp_path, ["Part 7", *grouped(values, delimiter, separator)])
    refused(path, rf"line 2 has 1\{separator}\d\d\d, .* decimals or thousands; give the decimal mark", pitch=(9, 9))
    whole = gr.read(path, pitch=(9, 9), decimal="." if separator == "," else ",")
    np.testing.assert_allclose(whole.points[..., 2], values)
    fractions = gr.read(path, pitch=(9, 9), decimal=separator)
    np.testing.assert_allclose(fractions.points[..., 2], np.where(values > 999, values / 1000, values), atol=1e-4)


@pytest.mark.parametrize(
    ("values", "style"),
    [
        (COUNTS / 1000, ("\t", ".", ".3f")),  # 0,998 can only be a fraction
        (COUNTS / 1000 + 1, (";", ".", ".3f")),
        (COUNTS / 1000 + 1, ("\t", ",", ".3f")),
        (COUNTS + 10**6, ("\t", ",", ",")),
    ],
)
def test_a_mark_that_the_file_settles_is_not_asked_about(values, style, tmp_path):
    image = gr.read(saved(tmp_path, grouped(values, *style)), pitch=(9, 9))
    np.testing.assert_allclose(image.points[..., 2], values, atol=1e-6)


@pytest.mark.parametrize(("delimiter", "separator", "decimal"), [",,.", "\t,.", ";.,", ",.,"])
def test_a_grid_with_both_marks(delimiter, separator, decimal, tmp_path, refused):
    path = saved(tmp_path, grouped(COUNTS + 0.25, delimiter, separator))
    refused(path, "give the decimal mark", pitch=(9, 9))
    refused(path, "line 1 has .* does not separate thousands", pitch=(9, 9), decimal=separator)
    np.testing.assert_allclose(gr.read(path, pitch=(9, 9), decimal=decimal).points[..., 2], COUNTS + 0.25)


@pytest.mark.parametrize("spacer", "\u00a0\u202f'")
def test_thousands_set_apart_by_spaces_or_apostrophes(spacer, tmp_path):
    values = COUNTS + 0.5
    values[2] = 900.5
    lines = [line.replace(".", spacer) for line in grouped(values, ";", ".")]
    np.testing.assert_allclose(gr.read(saved(tmp_path, lines), pitch=(9, 9)).points[..., 2], values)


@pytest.mark.parametrize(
    "titles",
    [
        ["Lateral unit,mm", "Height unit,um"],
        ["X-unit: mm", "Y-unit: mm", "Z-unit: microns"],
        ["Units,millimetres", "Heights in micrometers"],
        ["x [mm]; y [mm]; z [µm]"],
    ],
)
def test_the_unit_of_the_heights_is_told_from_that_of_the_axes(titles, tmp_path, same):
    same(gr.read(saved(tmp_path, titles + with_axes(np.tile(HEIGHTS, 2), ""))), wide_on_axes(), 1e-6)


def wide_on_axes():
    half = on_axes(HEIGHTS / 1000)
    return np.hstack([half, half + np.array([1.75, 0, 0])])


def test_column_numbers_over_whole_heights(tmp_path):
    image = gr.read(saved(tmp_path, lines_of([range(7), *COUNTS])), pitch=(9, 9))
    np.testing.assert_allclose(image.points[..., 2], COUNTS)
    np.testing.assert_allclose(gr.read(saved(tmp_path, lines_of(ROW + COL)), pitch=(1, 1)).points[..., 2], ROW + COL)


def test_the_last_number_may_tell_that_a_mark_is_not_decimal(tmp_path, refused):
    values = np.tile(COUNTS + 1000, (7, 1))
    values[1, 1] = 0
    for last, unit in ((2000, 1000), (2_000_000, 1)):
        values[-1, -1] = last
        image = gr.read(saved(tmp_path, grouped(values, ";")), pitch=(9, 9), scale=1)
        np.testing.assert_allclose(image.points[..., 2], values / unit, atol=1e-6)
    values[-1, -1] = 900
    refused(saved(tmp_path, grouped(values, ";")), "decimals or thousands", pitch=(9, 9))


@pytest.mark.parametrize("corner", ["", "0", "y/x", "Y\\X"])
@pytest.mark.parametrize(
    "pad",
    [
        lambda lines: [*lines, ",,,,,,,"],
        lambda lines: [*lines, ",,", ",,,,,,,,,,"],
        lambda lines: [f"{line}," for line in lines] + [",,,,,,,"],
        lambda lines: [lines[0], *(f"{line},," for line in lines[1:])],
        lambda lines: [f"{lines[0]},", *lines[1:]],
        lambda lines: [",,,,,,,,,", *(f",{line}," for line in lines)],
    ],
)
def test_a_grid_with_axes_keeps_its_size_in_a_spreadsheets_padding(pad, corner, tmp_path, same):
    heights = HEIGHTS.copy()
    heights[:, -1] = heights[-1] = np.nan
    same(gr.read(saved(tmp_path, pad(with_axes(heights, corner)))), on_axes(heights), 1e-6)


@pytest.mark.parametrize(
    ("titles", "width"),
    [
        (["A,B,C,D,E,F,G"], 7),
        (["Horizontal,7", "Vertical,6"], 7),
        (["Size: 7x6"], 7),
        (["7,6"], 7),
        (["Horizontal,6", "Vertical,6"], 6),
        (["Station,7"], 6),
        ([], 6),
    ],
)
def test_an_empty_last_column_is_kept_if_a_heading_or_a_stated_size_counts_it(tmp_path, titles, width):
    heights = np.where(COL < 6, HEIGHTS, np.nan)
    image = gr.read(saved(tmp_path, [*titles, *lines_of(heights)]), pitch=(1, 1))
    np.testing.assert_allclose(image.points[..., 2], heights[:, :width], atol=1e-6)


def test_axes_that_were_rounded_are_not_heights(tmp_path):
    axis, heights = (np.arange(12) * 0.0125).round(3), np.random.default_rng(0).normal(0, 0.01, (12, 12))
    axis[5] += 0.002
    image = gr.read(saved(tmp_path, lines_of(np.block([[np.array([[np.nan]]), axis[None]], [axis[:, None], heights]]))))
    np.testing.assert_allclose(image.points[::-1, :, 2], heights, atol=1e-6)


@pytest.mark.parametrize(
    ("header", "mark"),
    [
        ("# Channel: Z|# Width: 3.50 µm|# Height: 600 nm|# Value units: m", "."),
        ("# Kanal: Höhe|# Breite: 3,50 µm|# Höhe: 0,60 µm|# Werteinheiten: m", ","),
    ],
)
def test_gwyddion_states_the_size_of_the_whole_scan(header, mark, tmp_path, same, refused):
    heights = np.nan_to_num(HEIGHTS)
    rows = lines_of(heights * 1e-9, "\t", mark=mark)
    same(
        gr.read(saved(tmp_path, header.split("|") + rows)),
        np.dstack([COL * 500, (5 - ROW) * 100, heights]) / 1e6,
        1e-10,
    )
    refused(saved(tmp_path, f"{header[:-1]}V".split("|") + rows), "'V', which is not a length")


def test_empty_rows_round_a_grid_are_padding_unless_the_scan_has_gaps(tmp_path):
    for heights, rows in ((np.nan_to_num(HEIGHTS), 6), (HEIGHTS, 9)):
        image = gr.read(saved(tmp_path, [",,,,,,", *lines_of(heights), ",,,,,,", ",,,,,,"]), pitch=(1, 1))
        assert image.shape == (rows, 7)


@pytest.mark.parametrize("gap", ["", " ", ",,,,,,,"])
def test_an_empty_line_under_the_x_axis(gap, tmp_path, same):
    x_axis, *rows = with_axes(HEIGHTS, "y/x")
    same(gr.read(saved(tmp_path, [x_axis, gap, *rows])), on_axes(HEIGHTS), 1e-6)


@pytest.mark.parametrize("heading", ["id,Z,x,y", "//n,Z [mm],X [mm],Y [mm]", '"rgb","point.z","point.x","point.y"'])
def test_a_lists_columns_are_found_by_their_headings(heading, tmp_path, points, same, refused):
    x, y, z = points[np.isfinite(points[..., 0])].T
    rows = lines_of(np.c_[np.arange(len(x)), z, x, y])
    same(gr.read(saved(tmp_path, [heading, *rows])), points)
    refused(saved(tmp_path, [heading, "0,about 900,?,1", *rows]), "line 2 has 'about 900'")


@pytest.mark.parametrize("gap", [(0, 1), (0, 4), (3, 0)])
def test_an_axis_with_a_gap_is_refused_and_not_taken_for_heights(gap, tmp_path, refused):
    table = np.random.default_rng(0).normal(12, 1, (7, 9)).round(3)
    table[0], table[:, 0] = np.arange(-1, 8) / 2, np.arange(-1, 6) / 2
    table[0, 0] = table[gap] = np.nan
    (tmp_path / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in table).replace("nan", ""))
    refused(tmp_path / "a.csv", "missing or not evenly spaced", pitch=(0.5, 0.5))
