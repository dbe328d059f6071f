"""gpurange's log on standard error, in which the dozens of kernels that a first run compiles take a few lines."""

import logging
import sys

log = logging.getLogger("gpurange")
_COMPILED_A_LINE = 20


def is_compiling(record: logging.LogRecord) -> bool:
    return str(record.msg).startswith("gpurange: compiling")


class Notices(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.compiled = 0

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage().removeprefix("gpurange: ")
        if not is_compiling(record):
            self.say(message)
            return
        if not self.compiled:
            self.say("compiling for this machine, which can take a minute; later runs reuse it")
        self.compiled += 1
        self.show_progress(message.split()[1])

    def show_progress(self, kernel: str) -> None:
        if self.compiled % _COMPILED_A_LINE == 0:
            self.say(f"{self.compiled} compiled")

    def say(self, message: str) -> None:
        print(f"gpurange: {message}", file=sys.stderr, flush=True)


class _LastResort(Notices):
    """Like logging's own, it is silent once the application has a handler."""

    def emit(self, record: logging.LogRecord) -> None:
        if log.handlers == [self] and not logging.getLogger().handlers:
            super().emit(record)


log.addHandler(_LastResort())
