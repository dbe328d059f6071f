"""Stage 1 of recognition: tell the objects in each scan from the support that they rest on.

`batch.py` has the steps in order. The later stages call `find_foreground`, and use only `Foreground`.
"""

from gpurange.recognition.foreground.pipeline import Foreground, find_foreground
from gpurange.recognition.foreground.support import Support

__all__ = ["Foreground", "Support", "find_foreground"]
