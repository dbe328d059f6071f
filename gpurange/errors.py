"""The errors that users catch. Each message names the cause and the remedy."""


class Error(Exception):
    """Base of every error that gpurange raises on purpose."""


class InputError(Error, ValueError):
    """A file, array or setting cannot be used."""


class DeviceError(Error, RuntimeError):
    """The device that was asked for cannot be used."""


def in_words(error: Exception) -> str:
    """For a record of what went wrong with one input. An error that is not ours also gives its type."""
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
