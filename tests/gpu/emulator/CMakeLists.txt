# A libcuda.so.1 that runs kernels.cu, compiled for the host, on the CPU. With it the CUDA launcher,
# the prelude, the kernel of each type and a GPU's sizes of block are all run without a card.

enable_language(CXX)

add_library(roikit_emulator SHARED driver.c block.c ../../c/support/element.c)
set_target_properties(roikit_emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      C_VISIBILITY_PRESET default)
target_include_directories(roikit_emulator SYSTEM PUBLIC ${ROIKIT_CUDA_INCLUDE_DIR})
target_link_libraries(roikit_emulator PRIVATE m pthread ${CMAKE_DL_LIBS})
# An RPATH, so that a real driver on LD_LIBRARY_PATH does not come first.
target_link_options(roikit_emulator INTERFACE LINKER:--disable-new-dtags)
target_compile_definitions(roikit_emulator PRIVATE
                           FLOAT64_FATBIN="${gpu_generated}/float64.fatbin")

foreach(bits 32 64)
  set(module roikit_emulated_float${bits})
  add_library(${module} MODULE kernels.cc)
  target_compile_definitions(${module} PRIVATE RK_FLOAT${bits} always_inline=unused)
  target_compile_options(${module} PRIVATE -O1 -ffp-contract=off -fno-strict-aliasing
                         ${trap_undefined} -fno-sanitize=null,pointer-overflow,object-size)
  target_compile_definitions(roikit_emulator PRIVATE FLOAT${bits}_MODULE="$<TARGET_FILE:${module}>")
  add_dependencies(roikit_emulator ${module})
endforeach()
