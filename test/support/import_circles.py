"""Fails on a circle through a package's ``__init__``, which import-linter does not look for."""

import graphlib
import sys

import grimp

graph = grimp.build_graph("lamina")
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
try:
    graphlib.TopologicalSorter(imports).prepare()
except graphlib.CycleError as error:
    sys.exit(f"import circle: {' -> '.join(reversed(error.args[1]))}")
