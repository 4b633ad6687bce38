"""The only code that speaks LLVM. It gives the kernels pointers, SIMD vectors and a register tile."""
