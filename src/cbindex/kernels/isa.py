"""The instruction set that the SIMD primitives are emitted for."""

import os

import llvmlite.binding as llvm
from numba.core import config

from cbindex.errors import InputError

_NEEDS = {
    "avx512": {"avx512f", "avx512bw", "avx512vl", "avx512vnni"},
    "avx2": {"avx2", "fma"},
    "portable": set(),
}
_AVX2_MODELS = {"haswell", "broadwell", "skylake", "znver1", "znver2", "znver3", "x86-64-v3"}


def _features() -> set[str]:
    """What numba may emit: the CPU's features, unless numba's own settings narrow them."""
    present = {name for name, has in llvm.get_host_cpu_features().items() if has and config.ENABLE_AVX}
    if config.CPU_FEATURES is None:
        return present
    named = {feature[1:] for feature in config.CPU_FEATURES.split(",") if feature.startswith("+")}
    return present & (named | _NEEDS["avx2"] if config.CPU_NAME in _AVX2_MODELS else named)


AVAILABLE = [name for name, needs in _NEEDS.items() if needs <= _features()]
ACTIVE = os.environ.get("CBINDEX_SIMD") or AVAILABLE[0]
if ACTIVE not in AVAILABLE:
    raise InputError(f"CBINDEX_SIMD={ACTIVE} cannot run on this CPU; choose from {', '.join(AVAILABLE)}")
