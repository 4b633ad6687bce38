"""The processor that Numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can override."""

from numba.core.registry import cpu_target

TARGET: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
_triple, _, _features = TARGET
_enabled = {feature[1:] for feature in _features.split(",") if feature.startswith("+")}

IS_X86 = _triple.startswith("x86_64")
HAS_LANE_MASKS = "avx512f" in _enabled
VECTOR_BYTES = 64 if HAS_LANE_MASKS else 32 if "avx" in _enabled else 16
VECTOR_REGISTERS = 16 if IS_X86 and not HAS_LANE_MASKS else 32
