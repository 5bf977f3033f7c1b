"""What a child of ``lamina-serve`` runs. Antares' requests are here, since they need the driver."""

from __future__ import annotations

import ast
import sys
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from .. import te
from ..autotune.server.child import serve_jobs
from ..autotune.server.tune_job import SEARCH_SHARE, tune_job
from ..backends.kernels import kernels_of
from ..dialects.settings import gpu_target_of
from ..driver.listing import list_code
from ..driver.pass_manager import PassManager
from ..errors import InvalidModelError
from ..lowering.gpu.generate import Kernel, generate_kernel

_FORM = '- einstein_v2("...", input_dict={"input0": {"dtype": "float32", "shape": [4, 8]}})'


def do_job(job: dict[str, Any], seconds: int) -> Any:
    if "tune" in job:
        return tune_job(job["tune"], seconds)
    output = te.einstein(*parse_compute(job["antares"]))
    options: dict[str, Any] = {"default_device": job["device"]}
    if job["steps"]:
        options |= {"kernel_tuning": True, "kernel_tuning_steps": job["steps"]}
        options["kernel_tuning_seconds"] = max(int(SEARCH_SHARE * seconds), 1)
    manager = PassManager(te.to_module(te.placeholders_of([output]), [output]), options)
    manager.run_through("schedule")
    return _launch_comments(manager.module) + list_code(manager)


def _launch_comments(module: ModuleOp) -> str:
    """Each GPU kernel's grid and block, as Antares writes them."""
    lines = []
    if gpu := gpu_target_of(module):
        for kernel in (x for x in kernels_of(module) if isinstance(x, Kernel)):
            launch = generate_kernel(kernel, gpu).description()
            lines.append(f"// lamina_{kernel.sym_name.data}: {launch['shared_bytes']} shared bytes")
            lines += (f"// [thread_extent] {x} = {launch[x]}" for x in launch if "Idx." in x)
    return "".join(f"{line}\n" for line in lines)


def parse_compute(header: str) -> tuple[str, dict[str, Any]]:
    """The expression and its inputs. The header looks like Python, and is never run as Python."""
    try:
        match ast.parse(header.strip().removeprefix("-").strip(), mode="eval").body:
            case ast.Call(func=ast.Name(id="einstein_v2"), args=given, keywords=named):
                nodes = dict(zip(("exprss", "input_dict"), given, strict=False))
                nodes |= {str(keyword.arg): keyword.value for keyword in named}
                match {name: ast.literal_eval(node) for name, node in nodes.items()}:
                    case {"exprss": str(expression), "input_dict": dict(inputs), **rest} if (
                        not rest
                    ):
                        return expression, inputs
    except (RecursionError, SyntaxError, TypeError, ValueError):
        pass
    raise InvalidModelError(f"COMPUTE_V1 must be like {_FORM}")


if __name__ == "__main__":
    serve_jobs(do_job, sys.argv[1:])
