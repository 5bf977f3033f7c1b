"""From loop nests to LLVM IR."""
