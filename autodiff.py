"""Gradients of tensor expressions."""

from .te.gradients import differentiate, get_variables, register_variables

__all__ = ["differentiate", "get_variables", "register_variables"]
