# The library and main_test, but for the kernels.
set(is_top_level FALSE)
if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  set(is_top_level TRUE)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(warnings "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra>")
find_package(Threads REQUIRED)

set(library @name@_library)
add_library(${library} SHARED
  @sources@)
add_library(@name@::@name@ ALIAS ${library})
# Nothing but the header's functions is visible, so several models can share a program.
set_target_properties(${library} PROPERTIES OUTPUT_NAME @name@ C_VISIBILITY_PRESET hidden)
target_link_options(${library} PRIVATE
  "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map")
target_compile_definitions(${library} PRIVATE _GNU_SOURCE)
target_compile_options(${library} PRIVATE ${warnings})
target_link_libraries(${library} PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
# It is one long function, whose time does not matter.
set_source_files_properties(program.c PROPERTIES COMPILE_OPTIONS -O1)

if(@communicates@)
  find_package(MPI REQUIRED COMPONENTS C)
  target_link_libraries(${library} PRIVATE MPI::MPI_C)
endif()

# The library looks for its weights beside itself.
if(NOT CMAKE_CURRENT_BINARY_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  if(NOT EXISTS "${CMAKE_CURRENT_BINARY_DIR}/Constant")
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/Constant" "${CMAKE_CURRENT_BINARY_DIR}/Constant"
         SYMBOLIC)
  endif()
endif()

if(is_top_level)
  add_executable(main_test main_test.c)
  target_compile_options(main_test PRIVATE ${warnings})
  target_link_libraries(main_test PRIVATE ${library} m)
  set_target_properties(main_test PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
else()
  target_include_directories(${library} INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
endif()
