"""Prints ``simt`` kernels in a language of the C family. A language is a table."""
