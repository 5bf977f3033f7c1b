"""What the process and the operating system provide: memory, files, cores and the JIT."""
