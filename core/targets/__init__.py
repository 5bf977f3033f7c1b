"""The hardware that code is generated for."""
