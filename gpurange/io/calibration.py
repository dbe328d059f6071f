"""Camera files. Every syntax is read into one kind of tree, in which cameras are known by their keys and shapes.

- ROS `camera_info`, and OpenCV's YAML and XML: a 3 x 3 matrix and its distortion coefficients.
- Open3D: `intrinsic_matrix`. Kalibr: `intrinsics`. Berkeley `.intr`: `_fx`, `_fy`, `_cx`, `_cy`.
- BOP: `fx`, `fy`, `cx`, `cy`, or `cam_K` under each frame's number.
- RealSense: `fx`, `fy`, `ppx`, `ppy`, `coeffs`, or the viewer's `rectified.N.*`.
- ORB-SLAM: `Camera.fx` or `Camera1.fx`. `Camera.type: KannalaBrandt8` is a fisheye.
- A lidar: `azimuth`, `azimuth_step`, `elevation`, `elevation_step` and perhaps `transposed`, as in `Spherical`.
- Plain text: a 3 x 3 or 4 x 4 matrix.
- Middlebury's `calib.txt`: `cam0`, `baseline`, `doffs`. An image of floats is then a disparity map, unless it has
  `depth` in its name, and z = baseline * fx / (disparity + doffs). `disp1` takes the right camera, others the left.

Distortion follows OpenCV's model with up to 12 coefficients, or its fisheye model. RealSense's variants of
Brown-Conrady are read as OpenCV's.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from gpurange.common.arrays import finite, positive
from gpurange.common.text import decode
from gpurange.errors import InputError
from gpurange.geometry.lens import Lens
from gpurange.geometry.projections import Pinhole, Spherical, pair
from gpurange.io.depth_units import UNIT_KEYS, StatedUnit, unit_in
from gpurange_kernels.runtime.language import Array

SUFFIXES = (".json", ".yaml", ".yml", ".xml", ".txt", ".intr")
_DISTORTION = re.compile(r"dist|coeff|^(cam_)?d(\d|_\w+)?$")
_SURELY_DISTORTION = re.compile(r"d|coeffs|dist(ortion)?(_?coeff\w*)?")
_NOT_PARAMETERS = re.compile(r"std|dev|err|model|type")
_SEPARATE_COEFFICIENTS = {"brown": "k1 k2 p1 p2 k3 k4 k5 k6", "fisheye": "k1 k2 k3 k4"}
_FISHEYE = re.compile(r"equi|fisheye|kannala")
_BROWN = re.compile(r"plumb|rational|brown|radtan|radial|none|opencv|pinhole|^$")
_INHERITED = ("width", "height", "image_width", "image_height", "camera_type", *UNIT_KEYS[1:])
_ORB_SLAM_SHARED = {  # these settings hold for Camera1 and Camera2, though they are named after neither
    "Camera.type": "camera_type",
    "Camera.width": "width",
    "Camera.height": "height",
    "RGBD.DepthMapFactor": "depthmapfactor",
}
_SPHERICAL_KEYS = ("azimuth", "azimuth_step", "elevation", "elevation_step")

Tree = dict[str, Any]


class Stereo(NamedTuple):
    """What turns a disparity d, in pixels, into a depth: z = baseline * fx / (d + offset)."""

    baseline: float
    """Millimetres."""
    offset: float
    """The difference of the two cameras' cx, which Middlebury calls doffs."""


@dataclass(frozen=True)
class Calibration:
    """What is known of a scan's sensor: a camera, or a height map's pitch."""

    camera: Pinhole | Spherical | None = None
    pitch: tuple[float, float] | None = None
    unit: StatedUnit | None = None
    invalid: tuple[float, ...] = ()
    name: str = field(default="", compare=False)
    file: str | None = field(default=None, compare=False)
    stereo: Stereo | None = None

    @property
    def size(self) -> tuple[int, int] | None:
        """The (width, height) of the images that the camera was calibrated for, if it says."""
        return self.camera.size if isinstance(self.camera, Pinhole) else None


def parse(content: bytes, suffix: str) -> tuple[Calibration, ...]:
    """Every camera in a file."""
    try:
        return tuple(_search(_tree(content, suffix), "", {}, set()))
    except InputError:
        raise
    except Exception as error:  # JSON, YAML and XML each have their own errors
        raise InputError(f"it is not valid {suffix[1:].upper()} ({' '.join(str(error).split())}); mend it") from error


def pinhole(matrix: Any, distortion: Any = (), model: str = "", size: tuple[int, int] | None = None) -> Pinhole | None:
    """The camera of a 3 x 3 or 4 x 4 intrinsic matrix, stored by rows or by columns; None if it is no such matrix."""
    numbers = _numbers(matrix)
    if len(numbers) not in (9, 16):
        return None
    k = numbers.reshape(3, 3) if len(numbers) == 9 else numbers.reshape(4, 4)[:3, :3]
    k = k.T if k[2, :2].any() else k
    if k[1, 0] or k[2].tolist() != [0, 0, 1] or min(abs(k[0, 0]), abs(k[1, 1])) <= 1:
        return None
    if abs(k[0, 1]) > 2e-3 * abs(k[0, 0]):
        raise InputError(f"its camera matrix has a skew of {k[0, 1]:g}; calibrate the camera with no skew")
    coefficients = tuple(_numbers(distortion).tolist())
    return Pinhole(k[0, 0], k[1, 1], k[0, 2], k[1, 2], coefficients, lens=_lens(model, coefficients), size=size)


def _tree(content: bytes, suffix: str) -> Any:
    if suffix == ".xml":
        return _from_xml(ElementTree.fromstring(content))
    text = decode(content, errors="replace")
    if suffix in (".json", ".intr"):
        return json.loads(text)
    if suffix in (".yaml", ".yml"):
        import yaml

        # The base loader builds only text, lists and mappings, whatever the tags. OpenCV's directive is not YAML.
        return next(yaml.load_all(re.sub(r"(?m)^[ \t]*%YAML[^\r\n]*", "", text), yaml.BaseLoader), None)
    settings = {key.lower(): value for key, value in re.findall(r"(\w+)[ \t]*=[ \t]*([^\r\n#]*)", text)}
    if settings.keys() >= {"cam0", "baseline"}:  # Middlebury's calib.txt
        return settings
    rows = (re.sub(r"#.*|^.*[=:]", "", line) for line in text.splitlines())
    return {"matrix": " ".join(row for row in rows if not re.search(r"[A-DF-Za-df-z]", row))}


def _from_xml(element: ElementTree.Element) -> Any:
    if len(element) and all(child.tag == "_" for child in element):
        return [_from_xml(child) for child in element]
    return {child.tag: _from_xml(child) for child in element} or (element.text or "").strip(' \t\r\n"')


def _search(node: Any, name: str, inherited: Tree, seen: set[int]) -> Iterator[Calibration]:
    if not isinstance(node, dict | list) or id(node) in seen:  # YAML may refer to a node many times over
        return
    seen.add(id(node))
    if isinstance(node, list):
        if camera := pinhole(node):
            yield Calibration(camera, name=name)
        children = {str(index): child for index, child in enumerate(node) if isinstance(child, dict)}
    else:
        children = _undotted(node)
        table = inherited | {key.lower(): value for key, value in children.items()}
        yield from _cameras_in(table, list(children), name)
        inherited = {key: table[key] for key in _INHERITED if key in table}
        children = {key: child for key, child in children.items() if not len(_numbers(child))}
    for key, child in children.items():
        yield from _search(child, f"{name}.{key}".lstrip("."), inherited, seen)


def _undotted(node: Tree) -> Tree:
    """{"a.b.fx": 1} becomes {"a.b": {"fx": 1}}, and Berkeley's "_fx" becomes "fx"."""
    groups: dict[str, Tree] = {}
    for key, value in node.items():
        group, _, last = _ORB_SLAM_SHARED.get(key, key).rpartition(".")
        groups.setdefault(group, {})[last.lstrip("_")] = value
    plain = groups.pop("", {})
    # Parsed nodes are told apart by identity, so the new ones have to live as long as the tree does.
    node.clear()
    node.update(plain | groups)
    return node


def _cameras_in(table: Tree, keys: list[str], name: str) -> Iterator[Calibration]:
    if "pitch" in table and "scale_mm" in table:
        pitch = pair(_numbers(table["pitch"]), "its pitch", "[dx, dy] in millimetres")
        yield Calibration(None, pitch, unit_in(table), tuple(_numbers(table.get("invalid")).tolist()), name)
        return
    if table.keys() >= set(_SPHERICAL_KEYS):
        azimuth, azimuth_step, elevation, elevation_step = (finite(table[key], f"its {key}") for key in _SPHERICAL_KEYS)
        transposed = str(table.get("transposed")).lower() in ("true", "1")
        yield Calibration(
            Spherical(azimuth, azimuth_step, elevation, elevation_step, transposed), unit=unit_in(table), name=name
        )
        return
    model = str(table.get("distortion_model", table.get("model", _lens_type(table))))
    if str(table.get("fisheye_model", "0")) == "1":
        model = "fisheye"
    matrices = {key: table[key.lower()] for key in keys if pinhole(table[key.lower()])} or _spelled_out(table)
    distortions = list(_distortions(table, model)) if matrices else []
    for index, (key, matrix) in enumerate(matrices.items()):
        distortion = distortions[index] if index < len(distortions) else ()
        if camera := pinhole(matrix, distortion, model, _size(table)):
            own_name = f"{name}.{key}".strip(".") if len(matrices) > 1 else name
            yield Calibration(camera, unit=unit_in(table), name=own_name, stereo=_stereo(table))


def _lens_type(table: Tree) -> str:
    """ORB-SLAM3's Camera.type. Other files use such a key for the camera's make, which says nothing of its lens."""
    kind = str(table.get("camera_type", "")).lower()
    return kind if _FISHEYE.search(kind) else ""


def _stereo(table: Tree) -> Stereo | None:
    if not table.keys() >= {"cam0", "baseline"}:
        return None
    return Stereo(positive(table["baseline"], "its baseline"), finite(table.get("doffs", 0), "its doffs"))


def _distortions(table: Tree, model: str) -> Iterator[Array]:
    """In the order of the file, which is taken to be that of its camera matrices."""
    separate = "k1" in table and len(_numbers(table["k1"])) <= 1  # in a stereo file, K1 is a camera matrix
    for key, value in ({"d": table} if separate else table).items():
        if isinstance(value, dict) and "k1" in value:
            value = [value.get(name, 0) for name in _SEPARATE_COEFFICIENTS[_lens(model, (1,))].split()]
        numbers = _numbers(value)
        if _SURELY_DISTORTION.fullmatch(key) and isinstance(value, list | dict):
            if not len(numbers) and (value.get("data", value) if isinstance(value, dict) else value):
                raise InputError(f"its {key} is not a list of up to 14 numbers; mend it")
            yield numbers
        elif _DISTORTION.search(key) and not _NOT_PARAMETERS.search(key) and len(numbers) in (4, 5, 8, 12, 14):
            yield numbers


def _spelled_out(table: Tree) -> Tree:
    """A matrix from fx, fy, cx and cy, given one by one or as a list."""
    values = [table.get("fx"), table.get("fy"), table.get("cx", table.get("ppx")), table.get("cy", table.get("ppy"))]
    if None in values:
        values = _numbers(table.get("intrinsics", table.get("matrix"))).tolist()
    if len(values) != 4:
        return {}
    fx, fy, cx, cy = (finite(value, "one of fx, fy, cx and cy") for value in values)
    return {"": [fx, finite(table.get("skew") or 0, "its skew"), cx, 0, fy, cy, 0, 0, 1]}


def _size(table: Tree) -> tuple[int, int] | None:
    for keys in ("width height", "image_width image_height", "resolution", "image_size", "imagesize"):
        size = _numbers([table.get(key) for key in keys.split()])
        if len(size) == 2 and size.min() >= 1:
            return round(size[0]), round(size[1])
    return None


def _lens(model: str, coefficients: tuple[float, ...]) -> Lens:
    model = {"0": "none", "1": "brown", "2": "brown", "4": "brown", "5": "kannala"}.get(model, model.lower())
    if _FISHEYE.search(model):
        return "fisheye"
    if any(coefficients) and not _BROWN.search(model):
        raise InputError(f"its lens model {model!r} is not supported; calibrate with OpenCV's usual or fisheye model")
    return "brown"


def _numbers(value: Any) -> Array:
    """Up to 16 numbers from text, a list, a list of rows or an OpenCV matrix; otherwise none."""
    if isinstance(value, dict):
        value = value.get("data")
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist() if value.size <= 16 else None
    items = value if isinstance(value, list | tuple) else [value]
    cells = [cell for item in items[:17] for cell in (item[:17] if isinstance(item, list) else [item])]
    if not all(isinstance(cell, str | int | float) for cell in cells):
        return np.empty(0)
    words = re.findall(r'[^\s,;"\[\]()]+', " ".join(map(str, cells)))
    try:
        return np.array(words if len(words) <= 16 else [], float)
    except ValueError:
        return np.empty(0)
