cmake_minimum_required(VERSION 3.18)

# The kernels are machine code for @triple@. Elsewhere, look for a cross compiler.
if(NOT CMAKE_HOST_SYSTEM_PROCESSOR MATCHES "^(@processors@)$" AND NOT CMAKE_TOOLCHAIN_FILE
   AND CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR @architecture@)
  if(NOT CMAKE_C_COMPILER AND NOT DEFINED ENV{CC})
    set(CMAKE_C_COMPILER @architecture@-linux-gnu-gcc)
  endif()
endif()

project(@name@ LANGUAGES C)
include(runtime/library.cmake)

# Each object was made from the LLVM IR beside it.
target_sources(${library} PRIVATE
  @objects@)

# A hand-written kernel is called `kernel`, and its other symbols may be another's too.
foreach(kernel IN ITEMS @hand_written@)
  set(object "${CMAKE_CURRENT_BINARY_DIR}/${kernel}.o")
  add_custom_command(OUTPUT "${object}" DEPENDS "hand_written/${kernel}.o" VERBATIM
    COMMAND "${CMAKE_OBJCOPY}" --redefine-sym kernel=${kernel} --keep-global-symbol=${kernel}
            "${CMAKE_CURRENT_SOURCE_DIR}/hand_written/${kernel}.o" "${object}")
  target_sources(${library} PRIVATE "${object}")
endforeach()
