"""A property that is computed when it is first read."""

import functools
from typing import Any, TypeVar

T = TypeVar("T")


class lazy(functools.cached_property[T]):
    """Without the lock that Python 3.11 shares among all instances, on which threads would wait for each other."""

    def __get__(self, instance: Any, owner: type | None = None) -> T:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self.attrname, self.func(instance))
