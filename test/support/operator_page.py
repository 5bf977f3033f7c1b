"""The text of docs/reference/operators.md, from the importer's rules."""

import inspect

from lamina.frontend.onnx import operators
from lamina.frontend.onnx.operators import RULES
from lamina.frontend.onnx.schemas import find_schema
from onnx import defs

OPSETS = range(7, 30)

HEAD = """\
# ONNX operators

Lamina supports {supported} of the {all} standard operators of opsets {first} to {last}.
[Importing ONNX](onnx.md) has the element types and the limits.
`python test/support/reference_pages.py` writes this page from the importer's tables.

## Not supported

{missing}

## Supported

The last column names the module of `frontend/onnx/operators/` that has the operator's rule. "ONNX's
function" means that the operator is imported from its definition in terms of other operators.

| Operator | Opsets | Imported by |
|---|---|---|
{rows}
"""


def importer_of(name, opset):
    if (schema := find_schema("", name, opset)) is None:
        return None
    if rule := RULES.find(name, opset):
        modules = (m for m in vars(operators).values() if inspect.ismodule(m))
        (home,) = (m for m in modules if hasattr(m, "rule") and rule in m.rule.rules.get(name, ()))
        return f"`{home.__name__.rpartition('.')[2]}`"
    return "ONNX's function" if schema.has_body else None


def operator_page():
    names = {schema.name for schema in defs.get_all_schemas_with_history() if not schema.domain}
    names = sorted(name for name in names if find_schema("", name, OPSETS[-1]))
    rows, missing = [], []
    for name in names:
        if importers := {n: how for n in OPSETS if (how := importer_of(name, n))}:
            rows.append(f"| `{name}` | From {min(importers)} | {importers[max(importers)]} |")
        else:
            missing.append(f"- `{name}`")
    counts = {"supported": len(rows), "all": len(names), "first": OPSETS[0], "last": OPSETS[-1]}
    return HEAD.format(**counts, missing="\n".join(missing), rows="\n".join(rows))
