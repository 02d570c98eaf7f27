"""Giving peers the matrix kernels that suit the CPU."""

import os

from cbindex.kernels import isa

_CORE_TYPES = {"avx512": "SkylakeX", "avx2": "Haswell"}


def blas_variables() -> dict[str, str]:
    """To set before a peer is imported.

    Faiss bundles an old OpenBLAS, which takes a CPU that it does not know for one without AVX, at a third of the speed.
    """
    core_type = os.environ.get("OPENBLAS_CORETYPE") or _CORE_TYPES.get(isa.AVAILABLE[0])
    return {"OPENBLAS_CORETYPE": core_type} if core_type else {}
