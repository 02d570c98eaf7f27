"""The JIT policy: `@kernel` for what Python calls, `@inline` for what kernels call.

Kernels release the GIL, compile at first use, and are cached on disk under a key that covers every source file that
they may draw on. They allocate nothing, which spares them numba's reference counting.
"""

import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

import numba
import xxhash
from numba.core import caching, config
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from cbindex.errors import InputError
from cbindex.kernels import isa
from cbindex.kernels.inlining import LinkedOnlyCompiler
from cbindex.kernels.structs import Struct, StructType, type_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

REASSOCIATE = {"reassoc", "contract", "nsz"}  # lets sums vectorise; unlike full fastmath, infinities still compare


def inline(function: Function, always: bool = True) -> Function:
    """A function or struct method for kernels to call. It takes on the options of the kernel that calls it."""
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": LinkedOnlyCompiler}
    register_jitable(forceinline=always, **options)(function)
    function.runs_in_kernels = True  # type: ignore[attr-defined]
    return function


def routine(function: Function) -> Function:
    """As `inline`, for a long function with many callers: they share one copy, which compiles faster."""
    return inline(function, always=False)


class _Compiled(NamedTuple):
    entry_point: Callable[..., Any]
    address: int  # looked up once: that takes llvmlite's lock, which a Ctrl-C can leave held
    dispatcher: Any  # owns the code


class Kernel(Generic[Arguments, Result]):
    """A function compiled once for each combination of argument types."""

    def __init__(self, function: Callable[Arguments, Result], reassociate: bool) -> None:
        self._function = function
        self._options = {"_nrt": False, "fastmath": REASSOCIATE if reassociate else False}
        self._compiled: dict[tuple[str, ...], _Compiled] = {}
        self.__doc__ = function.__doc__

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        values = (each.address if isinstance(each, Struct) else each for each in arguments)
        return self.unchecked(*arguments, **_)(*values)

    def unchecked(self, *examples: Arguments.args, **_: Arguments.kwargs) -> Callable[..., Result]:
        """The bare compiled function for exactly these types, which takes each struct by its address."""
        return self._compile(examples).entry_point

    def pointer(self, *examples: Arguments.args, **_: Arguments.kwargs) -> int:
        """The address at which another kernel may `call` this one, for arguments of these types."""
        return self._compile(examples).address

    def _compile(self, examples: tuple[Any, ...]) -> _Compiled:
        signature = tuple(map(type_of, examples))
        names = tuple([kind.name for kind in signature])
        if names not in self._compiled:
            if config.DISABLE_JIT:
                raise InputError("NUMBA_DISABLE_JIT is set, but cbindex's kernels cannot run as plain Python: unset it")
            options = self._options | {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
            dispatcher = numba.njit(**options)(self._function)
            with suppress(RuntimeError):  # numba found no folder that it can write
                dispatcher._cache = _SourceKeyedCache(self._function, signature)
            dispatcher.compile(signature)
            result = dispatcher.overloads[signature]
            address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
            self._compiled.setdefault(names, _Compiled(result.entry_point, int(address), dispatcher))
        return self._compiled[names]


@overload
def kernel(function: Callable[Arguments, Result]) -> Kernel[Arguments, Result]: ...
@overload
def kernel(*, reassociate: bool = ...) -> Callable[[Callable[Arguments, Result]], Kernel[Arguments, Result]]: ...
def kernel(function: Any = None, *, reassociate: bool = False) -> Any:
    """Compile a function of arrays, structs and numbers, passed by position.

    `reassociate` lets LLVM reorder floating-point sums.
    """
    make = partial(Kernel, reassociate=reassociate)
    return make(function) if function else make


class Bound(Struct):
    """A kernel with its first argument, as the two addresses that `call` takes."""

    function: int
    state: int


def bind(function: Kernel[..., None], state: Struct, *examples: Any) -> Bound:
    """Let kernels reach `function(state, ...)` through a pointer, so that they compile without it."""
    bound = Bound(function.pointer(state, *examples), state.address)
    vars(bound)["_keeps_alive"] = state
    return bound


class _SourceKeyedCache(caching.FunctionCache):  # type: ignore[misc]
    """numba's own key misses edits to callees in other files. One file per key also keeps processes from racing."""

    def __init__(self, function: Callable[..., Any], signature: tuple[Any, ...]) -> None:
        super().__init__(function)
        modules = {function.__module__}.union(*(kind.modules() for kind in signature if isinstance(kind, StructType)))
        settings = (isa.ACTIVE, config.BOUNDSCHECK, config.CPU_NAME, config.CPU_FEATURES, _HOST)
        key = xxhash.xxh64_hexdigest(repr((_sources(modules), signature, settings)).encode())
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, f"{self._impl.filename_base}-{key}", key)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        loaded = self._load_overload(signature, context)  # numba would first load its whole compiler, for half a second
        if loaded is None:
            _announce_compilation()
        return loaded


_HOST = numba.core.codegen.get_host_cpu_features()


def _sources(modules: set[str]) -> list[int]:
    """Hashes of these modules and of all that they import from their own packages or from cbindex."""
    packages = {name.partition(".")[0] for name in modules} | {"cbindex"}
    hashes: dict[str, int] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        if name not in hashes and name.partition(".")[0] in packages and name in sys.modules:
            hashes[name], imported = _read_module(name)
            pending += imported
    return sorted(hashes.values())


@cache
def _read_module(name: str) -> tuple[int, list[str]]:
    path = getattr(sys.modules[name], "__file__", None)
    source = Path(path).read_text(encoding="utf-8") if path else ""
    imported = []
    for module, names in re.findall(r"^from ([\w.]+) import (\([^)]*|.*)", source, re.MULTILINE):
        imported += [module, *(f"{module}.{member}" for member in re.findall(r"\w+", names))]
    return xxhash.xxh64_intdigest(source.encode()), imported


@cache
def _announce_compilation() -> None:
    logging.getLogger("cbindex").warning("cbindex is compiling kernels for this CPU; later runs will reuse them.")
