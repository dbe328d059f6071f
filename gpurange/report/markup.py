"""Templates to HTML. Every value is escaped, and whatever a page shows is inside it."""

import base64
import functools
import hashlib
import io
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from PIL import Image

from gpurange.report.formatting import printable
from gpurange.report.records import version
from gpurange.report.viewport import LONGEST_SIDE
from gpurange_kernels.runtime.language import Array

_TEMPLATES = Path(__file__).with_name("templates")
_FEW_PIXELS = 1 << 17  # a picture of fewer is shown enlarged, where lossy coding would be seen


def page(template: str, **values: Any) -> bytes:
    """A whole page. Its policy lets it run its own script alone, and load nothing."""
    style, script = (Markup((_TEMPLATES / name).read_text("utf-8")) for name in ("page.css", "viewer.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return fragment(template, style=style, script=script, script_digest=digest, version=version(), **values).encode()


def fragment(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def picture_url(pixels: Array, side: int = LONGEST_SIDE) -> str:
    picture, file = Image.fromarray(pixels), io.BytesIO()
    scale = min(1, side / max(picture.size))
    # Not `Image.thumbnail`, which can leave a long strip no pixels across.
    width, height = (max(1, round(length * scale)) for length in picture.size)
    picture = picture.resize((width, height), reducing_gap=2)
    picture.save(file, "WEBP", lossless=picture.width * picture.height <= _FEW_PIXELS, quality=85, method=1)
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"


def css_colour(colour: Any) -> str:
    return "#" + bytes(map(int, colour)).hex()


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.filters["count"] = "{:,}".format
    return environment
