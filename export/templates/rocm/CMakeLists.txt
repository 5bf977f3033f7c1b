cmake_minimum_required(VERSION 3.18)
project(@name@ LANGUAGES C CXX)
include(runtime/library.cmake)

# CMake's own support for HIP does not know every distribution's layout, and hipcc does.
set(in_rocm REQUIRED HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES)
find_program(HIPCC hipcc ${in_rocm} bin)
find_path(HIP_INCLUDE hip/hip_runtime_api.h ${in_rocm} include)
find_library(HIP_LIBRARY amdhip64 ${in_rocm} lib)

foreach(source IN ITEMS
    @kernels@)
  get_filename_component(stem "${source}" NAME_WE)
  set(object "${CMAKE_CURRENT_BINARY_DIR}/${stem}.hip.o")
  add_custom_command(OUTPUT "${object}" DEPENDS "${source}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E env HIP_PLATFORM=amd "${HIPCC}" --offload-arch=@arch@ -std=c++17
            -O3 -fPIC -c "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${object}")
  target_sources(${library} PRIVATE "${object}")
endforeach()
set_target_properties(${library} PROPERTIES LINKER_LANGUAGE CXX)

foreach(target IN ITEMS ${library} main_test)
  if(is_top_level OR target STREQUAL library)
    target_compile_definitions(${target} PRIVATE __HIP_PLATFORM_AMD__)
    target_include_directories(${target} SYSTEM PRIVATE "${HIP_INCLUDE}")
    target_link_libraries(${target} PRIVATE "${HIP_LIBRARY}")
  endif()
endforeach()
