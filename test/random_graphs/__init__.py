"""Random graphs, on which every optimisation level must agree with the interpreter."""
