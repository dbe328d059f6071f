"""Range images to faces and recognised parts, on the CPU and on CUDA."""

import lazy_loader

# Each name in __init__.pyi is imported when it is first used, so that `gpurange --help` does not wait for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
