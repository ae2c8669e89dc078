# test_kernels.c runs on each API and on an emulated CUDA card, and each has a few tests of its own.
# Without a device a test is skipped, unless ROIKIT_TEST_BACKENDS names its API.

include_directories(../c ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)

function(roikit_gpu_test api name library)
  add_executable(test_${api}_${name} ${ARGN} ${api}_device.c mirror.c)
  target_link_libraries(test_${api}_${name} PRIVATE roikit_test_support ${library} pthread)
  add_test(NAME ${api}_${name} COMMAND test_${api}_${name})
  set_tests_properties(${api}_${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS gpu)
endfunction()

function(roikit_gpu_example api library)
  add_executable(example_${api} ${PROJECT_SOURCE_DIR}/examples/c/${api}.c)
  target_link_libraries(example_${api} PRIVATE roikit::static ${library})
  add_test(NAME ${api}_example COMMAND example_${api})
  set_tests_properties(${api}_example PROPERTIES PASS_REGULAR_EXPRESSION "^11 12 21 22\n"
                       SKIP_REGULAR_EXPRESSION "^no [A-Za-z]+ device" LABELS gpu)
endfunction()

get_property(built GLOBAL PROPERTY roikit_built_parts)

# A misaligned access or an overflow then stops the program, with no run-time library.
set(trap_undefined -fsanitize=undefined -fsanitize-undefined-trap-on-error)

function(roikit_shapes_test name backends)
  add_executable(test_gpu_${name} test_${name}.c shapes.c ${ARGN})
  target_compile_definitions(test_gpu_${name} PRIVATE BACKENDS=${backends})
  target_compile_options(test_gpu_${name} PRIVATE ${trap_undefined})
  target_link_libraries(test_gpu_${name} PRIVATE roikit_test_support)
  add_test(NAME gpu_${name} COMMAND test_gpu_${name})
  set_tests_properties(gpu_${name} PROPERTIES LABELS gpu)
endfunction()

set(backends ${built})
list(FILTER backends INCLUDE REGEX "cuda|opencl")
if(backends)
  list(TRANSFORM backends TOUPPER)
  list(JOIN backends ",ROIKIT_" backends)
  file(GLOB planner CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/gpu/*.c)
  roikit_shapes_test(workspace ROIKIT_${backends} ${planner})
  roikit_shapes_test(launches ROIKIT_${backends} ${planner})
endif()

# The library needs only an API's headers, and these tests need its libraries too.
macro(roikit_find_api api package)
  if(${api} IN_LIST built AND ROIKIT_REQUIRE MATCHES ${api})
    find_package(${package} REQUIRED)
  elseif(${api} IN_LIST built)
    find_package(${package})
  endif()
endmacro()

roikit_find_api(cuda CUDAToolkit)
if(CUDAToolkit_FOUND)
  roikit_gpu_test(cuda kernels CUDA::cudart_static test_kernels.c)
  roikit_gpu_test(cuda api CUDA::cudart_static test_cuda.c)
  roikit_gpu_example(cuda CUDA::cudart_static)
  add_subdirectory(emulator)
  roikit_gpu_test(emulated kernels roikit_emulator test_kernels.c)
  roikit_gpu_test(emulated api roikit_emulator test_emulated.c)
endif()

roikit_find_api(opencl OpenCL)
if(OpenCL_FOUND)
  roikit_gpu_test(opencl kernels OpenCL::OpenCL test_kernels.c)
  roikit_gpu_test(opencl api OpenCL::OpenCL test_opencl.c)
  roikit_gpu_example(opencl OpenCL::OpenCL)

  # Oclgrind checks every access for bounds and races. It also stands for a device with small
  # work-groups and the least local memory, and for one without double. It cannot run inlined code.
  function(roikit_oclgrind_test name threads options program)
    add_test(NAME oclgrind_${name}
             COMMAND ${OCLGRIND} --data-races --check-api --max-errors 3 --num-threads 1
                     --max-wgsize ${threads} --local-mem-size 32768
                     --build-options "-O1 -fno-inline -Dalways_inline=noinline ${options}"
                     $<TARGET_FILE:test_opencl_${program}> ${ARGN})
    set_tests_properties(oclgrind_${name} PROPERTIES LABELS gpu
                         FAIL_REGULAR_EXPRESSION "Oclgrind|OCLGRIND|Kernel: +roikit")
  endfunction()

  find_program(OCLGRIND oclgrind)
  if(OCLGRIND)
    roikit_oclgrind_test(operations 32 -DRK_NO_FLOAT64 kernels every_operation_and_pass
                         more_levels_than_one_launch_takes rows_after_the_end_are_not_checked)
    roikit_oclgrind_test(paths 16 "" kernels rare_paths bad_boxes a_copy_to_channels_last)
    roikit_oclgrind_test(crowds 64 "" kernels crowded_tiles culled_bins)
    roikit_oclgrind_test(types 256 "" kernels every_type a_crop_that_fills_shared_memory)
    roikit_oclgrind_test(api 8 "" api images)
  endif()
endif()
