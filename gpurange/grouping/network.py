"""A declared network: the formations to look for, what each rests on, and the TOML file that says so."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpurange.common.toml_fields import Fields, suggestion
from gpurange.errors import InputError
from gpurange.grouping.compatibility import FUNCTIONS, Function

SHIPPED = ("default", "liscano")
ROLES = ("all", "any", "unless")
RELATIONS = ("corner", "continuous", "occlusion")
_PARENT_SCOPES = {"face": ("face",), "pair": ("face", "pair"), "triple": ("face", "pair", "triple"), "group": ("pair",)}
_RESERVED = dict.fromkeys(RELATIONS, "pair") | {"three_plane_corner": "triple", "surface": "group"}


@dataclass(frozen=True)
class Evidence:
    """A compatibility function and its S-curve."""

    name: str
    function: Function
    full: float
    zero: float


@dataclass(frozen=True)
class Formation:
    """It can hold only if `all` its parents do, one of `any` does, and none of `unless`."""

    name: str
    over: str
    all: tuple[str, ...] = ()
    any: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    evidence: tuple[Evidence, ...] = ()


@dataclass(frozen=True, eq=False)
class Network:
    """What `group` looks for: a Bayesian network of formations. Make it with `load`.

    Attributes
    ----------
    name : str
    formations : mapping of str to Formation
        By name, parents first.
    look_behind : bool
        Whether neighbours are also sought behind nearer things.

    Examples
    --------
    >>> import gpurange as gr
    >>> corner = gr.Network.load("default").formations["corner"]
    >>> corner.over, corner.unless
    ('pair', ('occlusion',))
    """

    name: str
    formations: Mapping[str, Formation] = field(repr=False)
    look_behind: bool

    @classmethod
    def load(cls, source: str | os.PathLike[str], functions: Mapping[str, Function] | None = None) -> "Network":
        """Read a network.

        Parameters
        ----------
        source : str or path
            "default", "liscano", or a TOML file of `[[formation]]` tables.
        functions : mapping of str to callable, optional
            More compatibility functions, by name. Each takes the faces, pairs, triples or groups as arrays, and
            returns a number for each. It is called once for a scan, when a belief first needs it.

        Notes
        -----
        A file may give a `name`, a network that it `extends` ("default" or "liscano"), and `look_behind`, which says
        whether rays go on behind nearer things. Each `[[formation]]`, in any order, has these keys:

        name
            It replaces an extended formation of that name. Results are read from `corner`, `continuous`, `occlusion`,
            `three_plane_corner` and `surface`. A belief that is not declared is 0.
        over
            "face", "pair" of neighbours, "triple" of mutual neighbours, or "group".
        all, any, unless
            Its parents, of which all must hold, at least one must, and none may. A parent over fewer faces stands for
            each of its instances. A group has one parent, in `all`, which must hold on each pair that joins it.
        evidence
            A list of `{ function, full, zero }`. The certainty is 1 where the function's absolute value is `full`, 0
            where it is `zero`, and level beyond both. The certainties are multiplied.

        The built-in functions are defined in `gpurange.grouping.compatibility`. They, and the arrays that a function
        of your own is given, with a row for each instance, are:

        face
            planarity, edge, roughness, thickness, curvature. Arrays: `pixels`, `area`, `centroid`, `normal`,
            `covariance`, `rms`, `noise`, and `tolerance`, which is the greater of the noise and the error, combined
            with half of `detail`.
        pair
            parallelism, coplanarity, proximity, turn, offset, contact, jump, corner_gap, open_gap, hidden_gap. Arrays:
            `faces`, `angle`, `front`, `gap_area`, the pixels of border `seam`, `meeting` and `jump`, and the two faces
            `a` and `b`.
        triple
            independence, remoteness. Arrays: `faces`, `vertex`, and the faces as `planes[faces - 1]`.
        group
            relief. Arrays: `faces`, which is a list, and each group's plane as `planes`.
        """
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"the network is a {type(source).__name__}; give a Network, a path, or one of {SHIPPED}")
        if functions is not None and not (isinstance(functions, Mapping) and all(map(callable, functions.values()))):
            raise InputError("functions must map names to functions, as in functions={'tilt': tilt}")
        if source in SHIPPED and not functions:
            return _shipped(str(source))
        if source not in SHIPPED and not Path(source).suffix and not Path(source).exists():
            raise InputError(f"{source}: no such network; give a TOML file, or {suggestion(str(source), SHIPPED)}")
        return _read(_path_of(str(source)) if source in SHIPPED else Path(source), functions or {})


def _path_of(name: str) -> Path:
    return Path(__file__).parent / "networks" / f"{name}.toml"


@functools.cache
def _shipped(name: str) -> Network:
    return _read(_path_of(name), {})


def _read(path: Path, functions: Mapping[str, Function]) -> Network:
    file = Fields.read(path)
    file.allow(("name", "extends", "look_behind", "formation"))
    base = Network.load(file.choice("extends", SHIPPED), functions) if "extends" in file else Network("", {}, True)
    formations, entries = dict(base.formations), {}
    for entry in file.entries("formation", "name") if "formation" in file or not formations else ():
        formation = _formation(entry, functions)
        if formation.name in entries:
            entry.fail("name", "is declared twice; give each formation a name of its own")
        if formations.get(formation.name, formation).over != formation.over:
            entry.fail("over", f"must be '{formations[formation.name].over}', as in the network that this extends")
        formations[formation.name], entries[formation.name] = formation, entry
    for name, entry in entries.items():
        _check_parents(formations[name], formations, entry)
    look_behind = file.flag("look_behind") if "look_behind" in file else base.look_behind
    return Network(file.text("name", path.stem), _parents_first(formations, path), look_behind)


def _formation(entry: Fields, functions: Mapping[str, Function]) -> Formation:
    entry.allow(("name", "over", *ROLES, "evidence"))
    name, over = entry.text("name"), entry.choice("over", _PARENT_SCOPES)
    if _RESERVED.get(name, over) != over:
        entry.fail("over", f"must be '{_RESERVED[name]}' for a formation of this name")
    known = FUNCTIONS[over] | dict(functions)
    tests = [] if entry.get("evidence", []) == [] else entry.entries("evidence", "function")
    every, some, none = (_names(entry, role) for role in ROLES)
    return Formation(name, over, every, some, none, tuple(_evidence(test, known) for test in tests))


def _names(entry: Fields, role: str) -> tuple[str, ...]:
    names = entry.get(role, [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        entry.fail(role, f'must be a list of formations, such as ["polygon"], not {names!r}')
    return tuple(dict.fromkeys(names))


def _evidence(entry: Fields, known: Mapping[str, Function]) -> Evidence:
    entry.allow(("function", "full", "zero"))
    name, full, zero = entry.text("function"), entry.number("full"), entry.number("zero")
    if name not in known:
        entry.fail("function", f"cannot be {name!r}; pass your own to Network.load, or {suggestion(name, known)}")
    if full == zero or min(full, zero) < 0:
        entry.fail("zero", f"and 'full' must differ and be 0 or more, not {zero:g} and {full:g}")
    return Evidence(name, known[name], full, zero)


def _check_parents(formation: Formation, formations: Mapping[str, Formation], entry: Fields) -> None:
    if formation.over == "group" and (len(formation.all) != 1 or formation.any or formation.unless):
        entry.fail("all", "of a group must name one formation over pairs, and be its only parent")
    allowed = _PARENT_SCOPES[formation.over]
    for role in ROLES:
        for name in getattr(formation, role):
            if name not in formations:
                entry.fail(role, f"names {name!r}, which is no formation; {suggestion(name, formations)}")
            if formations[name].over not in allowed:
                entry.fail(
                    role, f"names {name!r}, which is over a {formations[name].over}; give one over a {allowed[-1]}"
                )


def _parents_first(formations: Mapping[str, Formation], path: Path) -> dict[str, Formation]:
    ordered: dict[str, Formation] = {}
    while waiting := [formation for formation in formations.values() if formation.name not in ordered]:
        ready = next((f for f in waiting if ordered.keys() >= {*f.all, *f.any, *f.unless}), None)
        if ready is None:
            names = ", ".join(formation.name for formation in waiting)
            raise InputError(f"{path}: these formations rest on a circle of parents: {names}; remove one link")
        ordered[ready.name] = ready
    return ordered
