"""Meshing a STEP file with Open CASCADE, through cascadio.

It runs in a process of its own. On a damaged file Open CASCADE may crash, or leave faces out and say so only by
printing to standard output.
"""

import codecs
import subprocess
import sys
import tempfile
from pathlib import Path

from gpurange.common.extras import require

_CHORD, _ANGLE = 0.01, 0.25  # how far triangles may depart from a surface: millimetres, radians
_MARGIN = 1 << 16  # bytes at either end of the file, in which its first and last keywords stand
_LOST_ENTITY = b"Unresolved Reference"  # Open CASCADE's words for an entity that is missing or could not be parsed
_CONVERT = f"""
import pathlib, sys, cascadio
glb = cascadio.load(sys.stdin.buffer.read(), tol_linear={_CHORD}, tol_angular={_ANGLE}, use_parallel=False)
pathlib.Path(sys.argv[1]).write_bytes(glb)
"""


def step_to_glb(data: bytes) -> bytes:
    """The meshed surfaces as a GLB file, in metres whichever unit the STEP file states. ValueError if it is damaged."""
    require("cascadio", "reading STEP", "step")
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"ISO-10303-21" not in data[:_MARGIN] or b"END-ISO-10303-21" not in data[-_MARGIN:]:
        raise ValueError("it is cut short, or lacks the ISO-10303-21 header")
    with tempfile.TemporaryDirectory(prefix="gpurange-") as folder:
        result = Path(folder, "part.glb")
        command = [sys.executable, "-P", "-c", _CONVERT, str(result)]  # -P: never import from the current folder
        finished = subprocess.run(command, input=data, capture_output=True, check=False)
        if _LOST_ENTITY in finished.stdout:
            raise ValueError("some of its entities are missing or garbled")
        if finished.returncode:
            last_words = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(f"Open CASCADE failed on it: {last_words or 'it crashed'}")
        if not (glb := result.read_bytes()):
            raise ValueError("it holds no surface that can be meshed")
    return glb
