"""Numba's compiler, less the work that these builds do not need.

Left to itself, Numba optimises every helper and makes machine code of it, and then does both again inside each caller.
It also compiles a host stage's helper anew for each integer literal, and any function anew for a read-only array.
"""

import contextlib
import gc
from collections.abc import Callable, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

from numba.core import sigutils, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import TypingError
from numba.core.registry import CPUDispatcher

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class EntryPoint(CPUDispatcher):
    """A kernel or a host stage, which Python calls and which runs without the GIL.

    Of `declaration`, only the parameters are used. `to_compile` gives the function itself, and is called only when the
    cache has no build. With `no_alias`, no two arguments may share memory.
    """

    def __init__(
        self, declaration: FunctionType, cache: Any, to_compile: Callable[[], Any], no_alias: bool, **options: bool
    ) -> None:
        class OnCacheMiss(Compiler):
            def __init__(self, *arguments: Any) -> None:
                self.function = to_compile()  # first, since it may define intrinsics that Numba must then register
                super().__init__(*arguments)
                self.state.flags.noalias = no_alias

            def compile_extra(self, _declaration: FunctionType) -> Any:
                return super().compile_extra(self.function)

        super().__init__(declaration, targetoptions=_OPTIONS | options | {"nogil": True}, pipeline_class=OnCacheMiss)
        self._cache = cache

    def compile(self, signature: Any) -> Any:
        given, _ = sigutils.normalize_signature(signature)
        writable = tuple(map(_as_writable, given))
        with global_compiler_lock, _garbage_collector_paused():
            build = super().compile(writable)
            if writable != given and given not in self.overloads:  # calls with these types go to the same code
                self.overloads[given] = self.overloads[writable]
                self._insert([kind._code for kind in given], build, False)
        return build


class Helper(CPUDispatcher):
    """A function that only compiled code calls. It stays LLVM IR until it is linked into an entry point."""

    def __init__(self, function: FunctionType, **options: bool) -> None:
        all_options = _OPTIONS | options | {"no_cpython_wrapper": True}
        super().__init__(function, targetoptions=all_options, pipeline_class=_HelperCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        if self.targetoptions.get("forceinline"):  # a kernel's helper, which vectorises better for each constant
            return super().get_call_template(arguments, keywords)
        plain_keywords = {name: _as_variable(kind) for name, kind in dict(keywords).items()}
        try:
            return super().get_call_template(tuple(map(_as_variable, arguments)), plain_keywords)
        except TypingError:  # it needs the constant itself, as to index a tuple of mixed types
            return super().get_call_template(arguments, keywords)


class _HelperCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


class _LinkOnlyLibrary(JITCodeLibrary):
    """It is never optimised as a whole, and never becomes machine code."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)  # there is no machine code to patch

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


def _as_writable(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return kind.copy(readonly=False)
    if isinstance(kind, types.BaseTuple):
        record = kind.instance_class if isinstance(kind, types.BaseNamedTuple) else None
        return types.BaseTuple.from_types([_as_writable(item) for item in kind], record)
    return kind


def _as_variable(kind: Any) -> Any:
    return types.unliteral(kind) if isinstance(kind, types.IntegerLiteral | types.BooleanLiteral) else kind


@contextlib.contextmanager
def _garbage_collector_paused() -> Iterator[None]:
    """The compiler makes millions of small objects, and searching them for cycles takes an eighth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
