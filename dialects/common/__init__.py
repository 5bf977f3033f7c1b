"""What the dialects share: syntax, types, constant data, scalar functions, diagnostics."""
