import shutil
import subprocess
from pathlib import Path

import onnx
import pytest
from lamina.tools.compile import main


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def export(source, output, *flags, device="CPU"):
    """The project's folder. ``source`` is a path or an ONNX model."""
    if not isinstance(source, Path):
        onnx.save(source, source := output.with_name(f"{output.name}.onnx"))
    assert main([str(source), "-o", str(output), f"-fdefault_device={device}", *flags]) == 0
    return output / f"{device.lower()}_codegen"


def run(*command, cwd=None, env=None, status=0):
    """What the command printed, on either stream."""
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, check=False, **how)
    assert done.returncode == status, done.stdout
    return done.stdout


def cmake(folder, *flags):
    """Builds as a user does."""
    log = run("cmake", ".", *flags, cwd=folder) + run("make", cwd=folder)
    assert "warning" not in log.lower(), log
    return folder


def compile_c(*arguments, cwd):
    run("cc", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-pipe", *arguments, "-lm", cwd=cwd)


def build(folder, *flags):
    """The library alone, in a fifth of CMake's time: as one unoptimised translation unit."""
    sources = [path for path in sorted(folder.rglob("*.c")) if path.name != "main_test.c"]
    whole = folder.with_name("whole.c")
    whole.write_text("".join(f'#include "{path}"\n' for path in sources))
    library = folder / f"lib{next(folder.glob('*.h')).stem}.so"
    objects = sorted(folder.rglob("*.o"))
    compile_c(
        "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", library, whole, *objects, *flags, cwd=folder
    )
    return library
