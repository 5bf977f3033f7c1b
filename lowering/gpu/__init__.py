"""From ``te`` kernels to GPU source code, by way of ``simt``."""
