"""StableHLO, and the programs that JAX exports in it."""
