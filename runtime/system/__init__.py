"""What the operating system provides: memory, files, the disk cache, cores and the JIT."""
