"""Standalone projects: a model as a folder that builds without Python."""
