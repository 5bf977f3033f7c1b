"""Recognises the forms of computation that have a GPU schedule of their own.

They are found in expressions, so it does not matter which operations a kernel came from.
"""
