"""What this processor offers, as Numba sees it. Setting NUMBA_CPU_FEATURES pretends to be another."""

import os

from llvmlite import binding


def _features() -> set[str]:
    listed = os.environ.get("NUMBA_CPU_FEATURES")
    if listed is None:
        listed = binding.get_host_cpu_features().flatten()
    return {name[1:] for name in listed.split(",") if name.startswith("+")}


FEATURES = _features()
HAS_KERNELS = {"avx2", "fma", "f16c"} <= FEATURES
HAS_BFLOAT16 = "avx512bf16" in FEATURES
HAS_AVX512 = {"avx512f", "avx512bw"} <= FEATURES
HAS_VNNI = ("avx512vnni" if HAS_AVX512 else "avxvnni") in FEATURES
