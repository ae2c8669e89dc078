cmake_minimum_required(VERSION 3.21...3.31)

file(STRINGS include/roikit.h version_line REGEX "define ROIKIT_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(roikit VERSION ${version} DESCRIPTION "Region-of-interest operators" LANGUAGES C)

include(CMakeDependentOption)

# A Python package holds the bindings alone.
if(SKBUILD)
  set(python_package ON)
  set(c_package OFF)
else()
  set(python_package OFF)
  set(c_package ${PROJECT_IS_TOP_LEVEL})
endif()

option(ROIKIT_EMBEDDED "Static and CPU only, with no threads, dlopen or malloc" OFF)
cmake_dependent_option(ROIKIT_GPU "Build each GPU back end whose tools are found" ON
                       "NOT ROIKIT_EMBEDDED" OFF)
option(ROIKIT_PYTHON "Build the Python extension" ${python_package})
cmake_dependent_option(ROIKIT_ONNXRUNTIME "Build the ONNX Runtime provider if its header is found"
                       ${PROJECT_IS_TOP_LEVEL} "NOT ROIKIT_EMBEDDED" OFF)
option(ROIKIT_INSTALL "Install the C library, its header and its package files" ${c_package})
option(ROIKIT_TESTS "Build the C tests" OFF)
option(ROIKIT_SIMDE "For tests: emulate AVX-512 with SIMDe" OFF)
set(ROIKIT_ISAS "neon;sse42;avx2;avx2_float64;avx512" CACHE STRING
    "The instruction sets to compile, of those that the target has")
set(ROIKIT_REQUIRE "$ENV{ROIKIT_REQUIRE}" CACHE STRING
    "Parts that may not be left out, among cpu, cuda, opencl and onnxruntime")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
  endif()
  find_program(CMAKE_C_COMPILER_LAUNCHER ccache)
  if(NOT CMAKE_C_COMPILER_LAUNCHER)
    set(CMAKE_C_COMPILER_LAUNCHER "")
  endif()
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
# The kernels are unrolled and vectorised by hand, so -O3 only adds size. Contraction would move
# samples across pixel edges. The other two flags change no result, and let geometry vectorise.
add_compile_options(
  "$<$<AND:$<COMPILE_LANGUAGE:C>,$<NOT:$<CONFIG:Debug,MinSizeRel>>>:-O2>"
  "$<$<COMPILE_LANGUAGE:C>:-ffp-contract=off;-fno-math-errno;-fno-trapping-math;-Wall;-Wextra>")

include(GNUInstallDirs)
include(cmake/parts.cmake)
include(cmake/library.cmake)
if(ROIKIT_GPU)
  include(cmake/gpu.cmake)
endif()
if(ROIKIT_PYTHON)
  add_subdirectory(python)
endif()
if(ROIKIT_ONNXRUNTIME)
  add_subdirectory(plugins/onnxruntime)
endif()
roikit_check_required_parts()

if(ROIKIT_INSTALL)
  include(cmake/install.cmake)
endif()
if(ROIKIT_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
  add_subdirectory(tests/gpu)
endif()
