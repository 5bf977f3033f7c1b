"""The index algebra, shapes, element types and targets. Nothing here imports xDSL."""
