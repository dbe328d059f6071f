"""gpurange's log on standard error, in which the dozens of kernels that a first run compiles take a few lines."""

import logging
import sys

log = logging.getLogger("gpurange")
_PREFIX = "gpurange: "  # every message has it, for applications whose logs do not show the name of the logger
_KERNELS_PER_LINE = 20


def is_compiling(record: logging.LogRecord) -> bool:
    """Whether it announces a kernel's compilation. Such a record has the kernel's name as `compiling`."""
    return hasattr(record, "compiling")


class Notices(logging.Handler):
    """Prints warnings, and counts compilations instead of printing each."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.compiled = 0

    def emit(self, record: logging.LogRecord) -> None:
        if not is_compiling(record):
            self.say(record.getMessage().removeprefix(_PREFIX))
            return
        if not self.compiled:
            self.say("compiling for this machine, which can take a minute; later runs reuse it")
        self.compiled += 1
        self.show_progress(vars(record)["compiling"])

    def show_progress(self, kernel: str) -> None:
        if self.compiled % _KERNELS_PER_LINE == 0:
            self.say(f"{self.compiled} compiled")

    def say(self, message: str) -> None:
        print(_PREFIX + message, file=sys.stderr, flush=True)


class _LastResort(Notices):
    """Like logging's own, it is silent once the application has a handler."""

    def emit(self, record: logging.LogRecord) -> None:
        if log.handlers == [self] and not logging.getLogger().handlers:
            super().emit(record)


log.addHandler(_LastResort())
