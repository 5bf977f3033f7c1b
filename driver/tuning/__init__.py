"""The passes that compile and time candidates."""
