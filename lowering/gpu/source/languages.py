"""The language of each device."""

from .cuda import CUDA
from .hip import HIP
from .hlsl import HLSL

LANGUAGES = {"cuda": CUDA, "rocm": HIP, "hlsl": HLSL}
