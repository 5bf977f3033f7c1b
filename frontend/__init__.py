"""From model files into the IR."""
