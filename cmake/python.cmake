# Puts the Python package together in build/python/silt, where the program finds it too.

set(package ${CMAKE_BINARY_DIR}/python/silt)
if(IS_SYMLINK ${CMAKE_BINARY_DIR}/python)
  file(REMOVE ${CMAKE_BINARY_DIR}/python)
endif()
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_SOURCE_DIR}/python/silt python/silt/*)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_SOURCE_DIR}/python/silt/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_SOURCE_DIR}/python/dbt ${CMAKE_BINARY_DIR}/python/dbt SYMBOLIC)

add_library(silt_library SHARED src/base/precompiled.cc)
set_target_properties(silt_library PROPERTIES OUTPUT_NAME silt)
target_link_libraries(silt_library PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,silt_api>)
target_link_options(silt_library PRIVATE
  LINKER:--version-script=${CMAKE_SOURCE_DIR}/src/binding/exports.map LINKER:--no-undefined)
add_dependencies(silt_library silt_s3 silt_azure)
add_dependencies(silt_library silt_protobuf)
set_target_properties(silt_library PROPERTIES LINK_DEPENDS ${CMAKE_SOURCE_DIR}/src/binding/exports.map)

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --include_dir COMMAND_ERROR_IS_FATAL ANY
  OUTPUT_VARIABLE nanobind_include OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET nanobind_include PARENT_PATH nanobind)

# silt_extension(TARGET SUFFIX HEADERS DEFINITION...) builds silt._core for one line of Python.
function(silt_extension target suffix headers)
  add_library(${target}_nanobind OBJECT EXCLUDE_FROM_ALL ${nanobind}/src/nb_combined.cpp)
  target_include_directories(${target}_nanobind SYSTEM PUBLIC
    ${headers} ${nanobind_include} ${nanobind}/ext/robin_map/include ${DUCKDB_INCLUDE_DIR})
  target_compile_definitions(${target}_nanobind PUBLIC NB_COMPACT_ASSERTIONS ${ARGN})
  target_compile_options(${target}_nanobind PUBLIC -O1 -fvisibility=hidden -fno-strict-aliasing)
  target_compile_options(${target}_nanobind PRIVATE -w)
  add_library(${target} MODULE EXCLUDE_FROM_ALL src/binding/core.cc)
  target_include_directories(${target} PRIVATE src)
  target_link_libraries(${target} PRIVATE ${target}_nanobind silt_library)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME _core SUFFIX ${suffix} LIBRARY_OUTPUT_DIRECTORY ${package})
endfunction()

# nanobind has the stable ABI from Python 3.12 on. Older lines need a module each, which only
# packages have.
silt_extension(silt_core .abi3.so ${CMAKE_PREFIX_PATH}/include/python3.12 Py_LIMITED_API=0x030C0000)
if(NOT SILT_SANITIZE)
  add_dependencies(silt silt_core)
endif()
foreach(minor IN ITEMS 10 11)
  silt_extension(silt_core_3${minor} .cpython-3${minor}-x86_64-linux-gnu.so
    ${CMAKE_PREFIX_PATH}/../python3.${minor}/include/python3.${minor})
endforeach()
