"""xDSL's passes for PDL and equality saturation, made to keep locations and to need no mlir-opt."""
