"""The one cache of what follows from a sensor's rays, so that a stream of frames computes and uploads them once."""

import functools
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_LARGE_IMAGE = 1 << 21  # pixels


def cached_per_sensor(function: F) -> F:
    """Remember the results of `function(projection, shape, *more)` for the last few sensors. Do not write to them."""

    @functools.wraps(function)
    def cached(projection: Hashable, shape: tuple[int, int], *more: Hashable) -> Any:
        results, key = _results_for(projection, shape), (function, shape, *more)
        if key not in results:
            results.setdefault(key, function(projection, shape, *more))  # of two threads, both get the first's
        return results[key]

    return cast(F, cached)


def _results_for(projection: Hashable, shape: tuple[int, int]) -> dict[Hashable, Any]:
    if type(projection).__eq__ is object.__eq__:  # measured from one cloud, so no later frame will have it
        return _of_single_clouds.setdefault(projection, {})
    return (_of_large_images if shape[0] * shape[1] > _LARGE_IMAGE else _of_small_images)(projection, shape)


def _nothing_yet(projection: Hashable, shape: tuple[int, int]) -> dict[Hashable, Any]:
    return {}


_of_single_clouds: weakref.WeakKeyDictionary[Hashable, dict[Hashable, Any]] = weakref.WeakKeyDictionary()
_of_small_images = functools.lru_cache(maxsize=8)(_nothing_yet)
_of_large_images = functools.lru_cache(maxsize=3)(_nothing_yet)
