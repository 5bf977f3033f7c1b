"""From ``te`` kernels to machine code, by way of ``simd`` and LLVM."""
