"""Polyhedral scheduling on isl.

``polyhedral-detect`` wraps loop nests in a SCoP (a static control part), whose schedule is an
attribute. The passes after it change only that schedule, until ``polyhedral-codegen`` builds loops
from it.
"""
