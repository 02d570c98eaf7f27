"""Compiling the functions that kernels call.

numba would optimise each one and turn it into machine code, and then do both again inside every caller. These are only
ever linked into kernels, so that is left to the kernel, which halves the time of a first run.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    @property
    def codegen(self) -> "_LinkedOnly":
        return self

    def set_env(self, *_: Any) -> None:
        """numba calls this on the codegen, to patch machine code that is never made."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class LinkedOnlyCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing_context: Any, target_context: Any, _library: Any, *rest: Any) -> None:
        super().__init__(typing_context, target_context, _LinkedOnly(target_context.codegen(), "linked"), *rest)
