"""From one level of the IR to the next, and to LLVM IR."""
