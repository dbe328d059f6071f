import zipfile

import numpy as np
import pytest
import scipy.io

import gpurange as gr
from gpurange.common.unpacking import ARRAY_ALLOWANCE, check_expansion

CAMERA = gr.Pinhole(500, 500, 249.5, 249.5)
FRAMES = np.full((500, 500, 5), 0.8)  # 10 MB, which shrink about 700 times
X3P = (
    "<r><CX><Increment>1e-6</Increment></CX><CY><Increment>1e-6</Increment></CY><CZ><DataType>D</DataType></CZ>"
    "<SizeX>500</SizeX><SizeY>500</SizeY><SizeZ>5</SizeZ><PointDataLink>data.bin</PointDataLink></r>"
)


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


WRITERS = {
    "a.npz": lambda path: np.savez_compressed(path, depth=FRAMES.T),
    "array.mat": lambda path: scipy.io.savemat(path, {"depth": FRAMES}, do_compression=True),
    "struct.mat": lambda path: scipy.io.savemat(path, {"note": "a", "run": {"depth": FRAMES}}, do_compression=True),
    "heights.x3p": lambda path: zipped(path, {"main.xml": X3P, "data.bin": FRAMES.tobytes()}),
    "padded.x3p": lambda path: zipped(path, {"main.xml": X3P + " " * 10**7}),
    "a.3mf": lambda path: zipped(path, {"3D/3dmodel.model": " " * 10**7}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_small_file_that_would_fill_the_memory_is_refused_by_name(name, tmp_path, monkeypatch):
    for module in ("npy.ARRAY", "matlab.ARRAY", "x3p.ARRAY", "x3p.XML"):
        monkeypatch.setattr(f"gpurange.io.formats.{module}_ALLOWANCE", 10**6)
    monkeypatch.setattr("gpurange.geometry.mesh_files.XML_ALLOWANCE", 10**6)
    WRITERS[name](path := tmp_path / name)
    with pytest.raises(gr.InputError, match=rf"{name}: .* would unpack to 10 MB"):
        gr.Mesh.load(path) if name.endswith("3mf") else gr.read(path, CAMERA)


@pytest.mark.parametrize("name", ["a.npz", "array.mat", "struct.mat"])
def test_constant_frames_of_a_usual_size_are_read(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert gr.read(tmp_path / name, CAMERA, index=4).points[0, 0, 2] == pytest.approx(800)


def test_only_what_is_both_large_and_far_too_compressible_is_refused():
    check_expansion(128_000_000 * 8, 10**6, ARRAY_ALLOWANCE)
    check_expansion(2_400_000_000, 200_000_000, ARRAY_ALLOWANCE)
    with pytest.raises(gr.InputError, match="12 MB of it would unpack to 2,400 MB"):
        check_expansion(2_400_000_000, 12_000_000, ARRAY_ALLOWANCE)
