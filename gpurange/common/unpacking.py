"""Refusing a small compressed file that would fill the memory, before it is unpacked."""

from gpurange.errors import InputError

_MOST_EXPANSION = 100  # measurements and meshes shrink by 2 to 20 times; only repeats of one value shrink by more
ARRAY_ALLOWANCE = 1 << 30
"""Bytes that any array may unpack to: the largest image of doubles, even a constant one."""
XML_ALLOWANCE = 1 << 26
"""Bytes that any XML may unpack to. Parsed, it takes about ten times as much."""


def check_expansion(unpacked: int, packed: int, allowance: int) -> None:
    """Refuse what unpacks to more than `allowance` bytes, and to far more than real data of its packed size would."""
    if unpacked > max(allowance, _MOST_EXPANSION * packed):
        raise InputError(
            f"{packed / 1e6:.3g} MB of it would unpack to {unpacked / 1e6:,.0f} MB, far more than real data does; "
            "export it again, or save it without compression"
        )
