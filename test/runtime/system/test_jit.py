import subprocess
import sys

CROWDED = """
import ctypes, mmap
from lamina.runtime.system.jit import Loader, assemble
from lamina.core.targets.cpu import CpuTarget

source = "define double @f(double %x) { %y = fmul double %x, 1.5  ret double %y }"
code, loader = assemble(source, CpuTarget.host()), Loader()
wall, pages = mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE, prot=0), []
for _ in range(30_000):
    pages.append(mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE))
pages[0].close()
print(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(*loader.load(code, ["f"]))(2.0))
"""


def test_code_finds_its_constants_where_the_free_pages_lie_gigabytes_apart():
    """One page is free on one side of a wall, and all the others on the other side."""
    assert subprocess.check_output([sys.executable, "-c", CROWDED], text=True) == "3.0\n"
