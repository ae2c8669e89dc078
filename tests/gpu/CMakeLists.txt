# test_kernels.c runs on each API, and each has a few tests of its own. Without a device a test is
# skipped, unless ROIKIT_TEST_BACKENDS names its API.

function(roikit_gpu_test api name library)
  add_executable(test_${api}_${name} ${ARGN} ${api}_device.c mirror.c)
  target_include_directories(test_${api}_${name} PRIVATE ../c)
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

if("cuda" IN_LIST built)
  find_package(CUDAToolkit REQUIRED)
  roikit_gpu_test(cuda kernels CUDA::cudart_static test_kernels.c)
  roikit_gpu_test(cuda api CUDA::cudart_static test_cuda.c)
  roikit_gpu_example(cuda CUDA::cudart_static)
endif()

if("opencl" IN_LIST built)
  find_package(OpenCL REQUIRED)
  roikit_gpu_test(opencl kernels OpenCL::OpenCL test_kernels.c)
  roikit_gpu_test(opencl api OpenCL::OpenCL test_opencl.c)
  roikit_gpu_example(opencl OpenCL::OpenCL)
endif()
