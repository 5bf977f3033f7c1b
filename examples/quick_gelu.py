"""A rule in one line: it approximates GELU with a sigmoid.

lamina-run bert.onnx --load examples/quick_gelu.py --insert-pass before:layout=quick-gelu --compare
"""

from typing import Any

import lamina
from lamina.te import ops

rule = lamina.rule(lambda x: ops.gelu(x), lambda x: x * ops.sigmoid(1.702 * x), name="quick-gelu")


def register(registry: Any) -> None:
    registry.add_pass(rule)
