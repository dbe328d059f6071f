"""`gpurange compile`."""

import logging

from gpurange.cli.options import Device
from gpurange.cli.terminal import note, show
from gpurange.common.notices import is_compiling, log
from gpurange.errors import InputError


def compile(*, device: Device = "auto") -> None:
    """Compile everything now, so that no later run has to. The CPU's code is compiled with any device.

    The exit status is 2 if the builds cannot be saved. CuPy's own small kernels, which convert arrays that you pass
    from GPU memory, are left out; a Pipeline's like= covers those.
    """
    from gpurange.common.devices import resolve_device
    from gpurange.stream.compiling import JOBS

    devices, tally = dict.fromkeys(["cpu", resolve_device(device).name]), _Tally()
    log.addHandler(tally)
    try:
        for name in devices:
            for feature, job in JOBS.items():
                note(f"{name}: {feature}")
                job(name)
                if tally.unwritable:
                    raise InputError(f"the compiled code cannot be saved; set {tally.unwritable} to a writable folder")
    finally:
        log.removeHandler(tally)
    show(f"Ready on {' and '.join(devices)}; {tally.compiled} functions had to be compiled.")


class _Tally(logging.Handler):
    compiled = 0
    unwritable: str | None = None
    """The setting that names the folder which took no builds."""

    def emit(self, record: logging.LogRecord) -> None:
        self.compiled += is_compiling(record)
        self.unwritable = getattr(record, "unwritable", self.unwritable)
