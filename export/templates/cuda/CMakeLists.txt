cmake_minimum_required(VERSION 3.18)

# Where NVIDIA's installer puts it, which is seldom on the path.
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS /usr/local/cuda/bin REQUIRED)
endif()
set(CMAKE_CUDA_ARCHITECTURES @number@ CACHE STRING "The kernels need @arch@ or later")

project(@name@ LANGUAGES C CXX CUDA)
find_package(CUDAToolkit REQUIRED)
include(runtime/library.cmake)

target_sources(${library} PRIVATE
  @kernels@)
set_target_properties(${library} PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
# Generated code may name a value or define a helper that it then does without.
target_compile_options(${library} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-diag-suppress=177>")
# Fused, x * x - x * x is not zero. A contraction calls fma itself.
target_compile_options(${library} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>")
target_link_libraries(${library} PRIVATE CUDA::cudart_static)
if(is_top_level)
  target_link_libraries(main_test PRIVATE CUDA::cudart_static)
  set_target_properties(main_test PROPERTIES LINKER_LANGUAGE CXX)
endif()
