"""The extension that select_kernels.mlir loads."""

import lamina


def register(registry):
    lamina.register_kernel(
        "nn.softmax", "cpu", "float32", print, when=lambda node: node.inputs[0].shape[-1] < 4
    )
