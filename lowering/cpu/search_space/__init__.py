"""The loop nests that the tuner tries on the CPU."""
