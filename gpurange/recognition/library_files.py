"""A library as one file: a zip of NumPy arrays, one of which is the JSON that lists the rest. Nothing is pickled.

A file that would expand to more than 50 times its size and 64 MB, or to 8 GB, is refused unread.
"""

import hashlib
import io
import json
import math
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from gpurange.errors import InputError
from gpurange.geometry.meshes import Mesh
from gpurange.io.writing import write_files
from gpurange.recognition.known_objects import Contents, KnownObject, LeftOut, Lookalike
from gpurange.recognition.models import REST, Model
from gpurange.recognition.representation import PAIR_FEATURES, PATCH_FEATURES, SILHOUETTE_FEATURES, Representation
from gpurange.recognition.rules import BOUNDS, Rule
from gpurange.recognition.symmetry import Symmetry
from gpurange.variation.good_scans import GoodScans
from gpurange_kernels.anomaly import Measures
from gpurange_kernels.model_tables import UNSEEN
from gpurange_kernels.runtime.language import Array

FORMAT, VERSION = "gpurange library", 2
"""Version 2 adds a part's good scans, and the sample scans that were left out. A library that has neither is still
written as version 1, so that its hash stays as it was."""
_MOST_BYTES = 1 << 33
_MOST_EXPANSION, _ALWAYS_READ = 50, 1 << 26  # real libraries expand about three times; bytes
_FEATURES = {"silhouette": SILHOUETTE_FEATURES, "patches": PATCH_FEATURES, "pairs": PAIR_FEATURES}
_DAMAGE = (zipfile.BadZipFile, zlib.error, ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError)
Arrays = dict[str, Array]


def write_library(library: Contents, path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() == ".toml":
        raise InputError(f"{path}: .toml is the ending of hand-written rules; end the library's name in .grlib")
    buffer = io.BytesIO()
    arrays: dict[str, Any] = _arrays(library)
    np.savez_compressed(buffer, **arrays)
    write_files({Path(path): buffer.getvalue()})


def content_hash(library: Contents) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(_arrays(library).items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def read_library(path: str | os.PathLike[str]) -> Contents:
    try:
        with Path(path).open("rb") as file, zipfile.ZipFile(file) as stored:
            return _library(_unpacked(stored, os.fstat(file.fileno()).st_size))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path}: it is not a library, or it is damaged ({error}); "
            "give a file that teach wrote, or rules in a file ending in .toml"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from None


def _unpacked(stored: zipfile.ZipFile, file_bytes: int) -> Arrays:
    """Every size is checked before the memory for it is taken."""
    members, arrays = stored.infolist(), {}
    total = sum(member.file_size for member in members)
    if total > min(max(_MOST_EXPANSION * file_bytes, _ALWAYS_READ), _MOST_BYTES):
        raise ValueError(f"its {file_bytes:,} bytes would expand to {total:,}")
    for member in members:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is compressed in another way")
        with stored.open(member) as packed:
            content = io.BytesIO(packed.read(member.file_size))
        if np.lib.format.read_magic(content) != (1, 0):
            raise ValueError("an array has another kind of header")
        shape, _, dtype = np.lib.format.read_array_header_1_0(content)
        if math.prod(max(length, 1) for length in shape) * dtype.itemsize > member.file_size + _ALWAYS_READ * (
            0 in shape
        ):
            raise ValueError("an array is shorter than its header says")
        content.seek(0)
        arrays[member.filename.removesuffix(".npy")] = np.load(content, allow_pickle=False)
    return arrays


def _arrays(library: Contents) -> Arrays:
    arrays: Arrays = {"weights": library.weights().astype(np.float32)}
    for i, known in enumerate(library.objects):
        arrays |= {f"{i}/views/{name}": array for name, array in _view_arrays(known.views).items()}
        if known.good_scans is not None:
            arrays |= {f"{i}/good/{name}": array for name, array in _good_scan_arrays(known.good_scans).items()}
        for j, model in enumerate(known.models):
            arrays |= {f"{i}/{j}/{name}": array for name, array in _model_arrays(model).items()}
    index = {
        "format": FORMAT,
        "version": VERSION if any(known.good_scans or known.left_out for known in library.objects) else 1,
        "features": {kind: list(names) for kind, names in _FEATURES.items()},
        "objects": [
            {"name": o.name, "merge_angle": float(o.merge_angle), "diameter": o.diameter, "models": len(o.models)}
            | ({"left_out": o.left_out} if o.left_out else {})
            for o in library.objects
        ],
        "rules": [_rule_record(rule) for rule in library.rules],
        "lookalikes": [vars(lookalike) for lookalike in library.lookalikes],
    }
    return arrays | {"index": np.frombuffer(json.dumps(index).encode(), np.uint8)}


def _library(arrays: Arrays) -> Contents:
    index = json.loads(arrays["index"].tobytes())
    if index["format"] != FORMAT:
        raise ValueError("it is of another format")
    if index["version"] > VERSION:
        raise InputError(
            f"it is in format {index['version']}, and this release reads up to {VERSION}; upgrade gpurange"
        )
    objects = tuple(
        KnownObject(
            str(entry["name"]),
            float(entry["merge_angle"]),
            float(entry["diameter"]),
            tuple(_model(arrays, f"{i}/{j}/") for j in range(entry["models"])),
            _views(arrays, f"{i}/views/", index["features"]),
            _good_scans(arrays, f"{i}/good/"),
            tuple(LeftOut(int(scan), str(reason)) for scan, reason in entry.get("left_out", ())),
        )
        for i, entry in enumerate(index["objects"])
    )
    if len({bool(known.models) for known in objects}) != 1:
        raise ValueError("a part lacks its model")
    weights = (
        {known.name: weight for known, weight in zip(objects, column, strict=True) if weight}
        for column in arrays["weights"].T.tolist()
    )
    rules = tuple(_rule(record, column) for record, column in zip(index["rules"], weights, strict=True))
    lookalikes = (Lookalike(**entry | {"sides": tuple(map(tuple, entry["sides"]))}) for entry in index["lookalikes"])
    return Contents(objects, rules, tuple(lookalikes))


def _rule_record(rule: Rule) -> dict[str, Any]:
    bounds = {key: {name: list(map(float, ends)) for name, ends in getattr(rule, key).items()} for key in BOUNDS}
    also = [_rule_record(further) for further in rule.also]
    return {"name": rule.name, "level": rule.level, "count": list(map(float, rule.count)), "also": also} | bounds


def _rule(record: dict[str, Any], weights: dict[str, float]) -> Rule:
    bounds: Any = {key: {name: (low, high) for name, (low, high) in record[key].items()} for key in BOUNDS}
    also = tuple(_rule(further, {}) for further in record["also"])
    return Rule(record["name"], record["level"], weights, count=tuple(record["count"]), also=also, **bounds)


def _model_arrays(model: Model) -> Arrays:
    exact = (
        {}
        if model.exact is None
        else {"exact_vertices": model.exact.vertices, "exact_triangles": model.exact.triangles}
    )
    return exact | {
        "vertices": model.mesh.vertices,
        "triangles": model.mesh.triangles,
        "samples": model.samples,
        "grid": model.grid,
        "numbers": np.array(
            [*model.centre, *model.corner, model.cell, model.error, -1 if model.sample is None else model.sample]
        ),
        "rests": np.stack([model.rests[name] for name in ("up", "middle", "size")], 1),
        "rotations": model.symmetry.rotations,
        "axes": model.symmetry.axes,
    }


def _model(arrays: Arrays, at: str) -> Model:
    """Checked, since the kernels follow its indices without looking."""
    samples, grid, numbers = arrays[at + "samples"], arrays[at + "grid"], arrays[at + "numbers"].astype(float)
    centre, corner, (cell, error, sample) = numbers[:3], numbers[3:6], numbers[6:].tolist()
    sound = samples.dtype == np.float32 and samples.shape[1:] == (6,) and grid.dtype == np.uint16 and grid.ndim == 3
    if not (
        sound and (grid % UNSEEN).max() < len(samples) and np.isfinite([*numbers, samples.sum()]).all() and cell > 0
    ):
        raise ValueError("a model's arrays do not agree")
    rests = np.array([tuple(rest) for rest in arrays[at + "rests"]], REST)
    symmetry = Symmetry(arrays[at + "rotations"], arrays[at + "axes"], centre)
    mesh = Mesh(arrays[at + "vertices"], arrays[at + "triangles"])
    exact = (
        Mesh(arrays[at + "exact_vertices"], arrays[at + "exact_triangles"]) if at + "exact_vertices" in arrays else None
    )
    scan = None if sample < 0 else int(sample)
    return Model(mesh, centre, samples, grid, corner, cell, error, scan, rests, symmetry, exact=exact)


def _good_scan_arrays(good: GoodScans) -> Arrays:
    return {
        "steps": np.diff(good.levels, prepend=np.uint16(0)),  # along each row, modulo 65536; they compress better
        "numbers": np.array([*good.corner, good.cell, good.level, good.pitch, good.noise]),
        "limits": np.array(good.limits),
        "models": good.models.astype(np.int64),
        "from_models": good.from_models,
    }


def _good_scans(arrays: Arrays, at: str) -> GoodScans | None:
    if at + "steps" not in arrays:
        return None
    steps, numbers, limits = arrays[at + "steps"], *(arrays[at + name].astype(float) for name in ("numbers", "limits"))
    corner, (cell, level, pitch, noise) = numbers[:3], numbers[3:].tolist()
    sound = steps.dtype == np.uint16 and steps.ndim == 3 and min(steps.shape[1:]) > 2 and steps.any((1, 2)).all()
    models, from_models = arrays[at + "models"].astype(np.int64), arrays[at + "from_models"].astype(float)
    placed = (
        models.shape == (len(steps),) and from_models.shape == (len(steps), 4, 4) and np.isfinite(from_models).all()
    )
    if not (
        sound and placed and len(steps) and np.isfinite([*numbers, *limits]).all() and min(*numbers[3:], *limits) > 0
    ):
        raise ValueError("a part's good scans are not whole")
    levels = np.ascontiguousarray(steps.cumsum(2, np.uint16))
    return GoodScans(levels, corner, cell, level, pitch, noise, Measures(*limits.tolist()), models, from_models)


def _view_arrays(views: tuple[Representation, ...]) -> Arrays:
    rows = {
        kind: np.concatenate(
            [np.zeros((0, len(names))), *(getattr(view, kind).reshape(-1, len(names)) for view in views)]
        )
        for kind, names in _FEATURES.items()
    }
    return rows | {"counts": np.array([len(view.faces) for view in views], np.int64)}


def _views(arrays: Arrays, at: str, stored: dict[str, list[str]]) -> tuple[Representation, ...]:
    """Features go by name, so that one which a later release adds is NaN in an earlier file."""
    counts, rows = arrays[at + "counts"], {}
    for kind, names in _FEATURES.items():
        table = np.pad(arrays[at + kind].astype(float), ((0, 0), (0, 1)), constant_values=np.nan)
        rows[kind] = np.ascontiguousarray(table[:, [stored[kind].index(n) if n in stored[kind] else -1 for n in names]])
    patches, pairs = np.split(rows["patches"], counts.cumsum()), np.split(rows["pairs"], (counts**2).cumsum())
    return tuple(
        Representation(
            rows["silhouette"][i],
            patches[i].reshape(n, len(PATCH_FEATURES)),
            pairs[i].reshape(n, n, len(PAIR_FEATURES)),
            np.arange(n) + 1,
            np.arange(n),
        )
        for i, n in enumerate(counts.tolist())
    )
