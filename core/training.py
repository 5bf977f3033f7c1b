"""The names that the training passes and the code that runs their models agree on."""

INTERNAL = "lamina."
"""Starts the name of each variable that is not one of the model's own weights."""

RANDOM = f"{INTERNAL}random"
"""The counter that random numbers come from."""
RANK = f"{INTERNAL}rank"
STEPS = f"{INTERNAL}steps"
LEARNING_RATE = f"{INTERNAL}learning_rate"
MASTER = f"{INTERNAL}master."
"""Starts the name of a 16-bit weight's float32 copy."""
ACCUMULATED = f"{INTERNAL}accumulated."
"""Starts the name of the sum of a weight's gradients since its last update."""
PENDING = f"{INTERNAL}pending"
"""How many gradients those sums hold."""
CACHED = f"{INTERNAL}kv_cache."
"""Starts the name of a layer's keys or values."""
CACHED_TOKENS = f"{CACHED}length"

TARGET, LOSS = "target", "loss"
IGNORED_CLASS = -100
"""A target that cross-entropy leaves out, as PyTorch's does."""
