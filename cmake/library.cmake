# The C library: one set of objects, linked as roikit::static and roikit::shared.

# What every source of the library is compiled with.
add_library(roikit_internal INTERFACE)
target_include_directories(roikit_internal INTERFACE include src)
target_compile_options(roikit_internal INTERFACE -ffunction-sections -fdata-sections)
if(ROIKIT_EMBEDDED)
  target_compile_definitions(roikit_internal INTERFACE RK_EMBEDDED)
  set(system_libraries m)
else()
  target_compile_definitions(roikit_internal INTERFACE ROIKIT_BUILDING_SHARED)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(system_libraries m pthread ${CMAKE_DL_LIBS})
endif()
if(ROIKIT_SIMDE)
  target_compile_definitions(roikit_internal INTERFACE RK_SIMDE)
  target_include_directories(roikit_internal INTERFACE tests/c)
endif()

file(GLOB sources CONFIGURE_DEPENDS src/core/*.c src/api/*.c src/cpu/*.c)
list(FILTER sources EXCLUDE REGEX "/variant\\.c$")
if(ROIKIT_EMBEDDED)
  list(FILTER sources EXCLUDE REGEX "/host_[^/]*\\.c$")
else()
  list(FILTER sources EXCLUDE REGEX "/embedded\\.c$")
endif()
add_library(roikit_objects OBJECT ${sources})
target_link_libraries(roikit_objects PRIVATE roikit_internal)
set(kernels "")

# Compiles the kernels once more, over src/cpu/simd/<simd>.h and with the flags that follow.
function(roikit_variant name simd)
  add_library(roikit_${name} OBJECT src/cpu/variant.c)
  target_link_libraries(roikit_${name} PRIVATE roikit_internal)
  target_compile_definitions(roikit_${name} PRIVATE RK_VARIANT=${name} RK_SIMD="cpu/simd/${simd}.h")
  target_compile_options(roikit_${name} PRIVATE ${ARGN})
  string(TOUPPER ${name} upper_name)
  target_compile_definitions(roikit_objects PRIVATE RK_WITH_${upper_name})
  set(kernels ${kernels} $<TARGET_OBJECTS:roikit_${name}> PARENT_SCOPE)
endfunction()

roikit_variant(scalar scalar)
roikit_variant(float64 scalar -DRK_FLOAT64)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  roikit_variant(sse42 sse42 -msse4.2)
  roikit_variant(avx2 avx2 -mavx2 -mfma -mf16c)
  if(ROIKIT_SIMDE)
    roikit_variant(avx512 avx512 -mavx2 -mfma -mf16c -Wno-psabi)
  else()
    roikit_variant(avx512 avx512 -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  roikit_variant(neon neon)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^arm(v[78].*)?$")
  roikit_variant(neon neon -mfpu=neon-vfpv4)
endif()
roikit_built(cpu)

# The library without the GPU back ends, which are most of its size, for the ONNX Runtime provider.
add_library(roikit_cpu STATIC EXCLUDE_FROM_ALL ${sources} ${kernels})
get_target_property(variants roikit_objects COMPILE_DEFINITIONS)
set_target_properties(roikit_cpu PROPERTIES COMPILE_DEFINITIONS "${variants}"
                      EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(roikit_cpu INTERFACE include)
target_link_libraries(roikit_cpu PRIVATE roikit_internal ${system_libraries})

function(roikit_library name kind)
  add_library(roikit_${name} ${kind} $<TARGET_OBJECTS:roikit_objects> ${kernels})
  add_library(roikit::${name} ALIAS roikit_${name})
  set_target_properties(roikit_${name} PROPERTIES OUTPUT_NAME roikit EXPORT_NAME ${name})
  target_include_directories(roikit_${name} INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(roikit_${name} PRIVATE ${system_libraries})
  set(libraries ${libraries} roikit_${name} PARENT_SCOPE)
endfunction()

set(libraries "")
roikit_library(static STATIC)
if(NOT ROIKIT_EMBEDDED)
  roikit_library(shared SHARED)
  # Before 1.0, a minor version may break the ABI.
  set_target_properties(roikit_shared PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  if(NOT APPLE)
    # A module that holds the library must not offer its symbols to another copy in the process,
    # and dlclose must not unmap the code that the pool's threads sleep in.
    target_link_options(roikit_static INTERFACE LINKER:--exclude-libs,libroikit.a LINKER:-z,nodelete)
    target_link_options(roikit_cpu INTERFACE LINKER:--exclude-libs,libroikit_cpu.a)
    target_link_options(roikit_shared PRIVATE LINKER:-z,nodelete)
  endif()
endif()
