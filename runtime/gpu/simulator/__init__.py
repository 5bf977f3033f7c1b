"""A stand-in for a GPU, which runs CUDA or HIP source on the host and checks what it does."""
