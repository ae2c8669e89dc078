# The CUDA and OpenCL back ends. Neither links against its API: the library holds the device code,
# and opens a driver on first use.

set(ROIKIT_CUDA_ARCHITECTURES "75;80;90;100;120" CACHE STRING
    "Cards to compile for, lowest first; later ones get PTX. Or native: this machine's, if any")

set(gpu_generated ${PROJECT_BINARY_DIR}/gpu)
file(MAKE_DIRECTORY ${gpu_generated})
file(GLOB device_headers CONFIGURE_DEPENDS src/geometry/*.h src/gpu/kernels/*.h)

# Adds src/gpu/<api>/*.c, of which `holder` embeds the files that follow.
function(roikit_gpu_back_end api include_dir holder)
  file(GLOB planner CONFIGURE_DEPENDS src/gpu/*.c)
  file(GLOB sources CONFIGURE_DEPENDS src/gpu/${api}/*.c)
  target_sources(roikit_objects PRIVATE ${planner} ${sources} ${ARGN})
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -idirafter${include_dir})
  set_property(SOURCE src/gpu/${api}/${holder} APPEND PROPERTY OBJECT_DEPENDS ${ARGN})
  set_property(SOURCE src/gpu/${api}/${holder} APPEND PROPERTY
               COMPILE_DEFINITIONS RK_GENERATED="${gpu_generated}")
  string(TOUPPER ${api} upper_api)
  target_compile_definitions(roikit_objects PRIVATE RK_WITH_${upper_api})
  roikit_built(${api})
endfunction()

find_path(ROIKIT_OPENCL_INCLUDE_DIR CL/cl.h)
if(ROIKIT_OPENCL_INCLUDE_DIR)
  add_custom_command(
    OUTPUT ${gpu_generated}/kernels.cl
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src -DINPUT=gpu/opencl/kernels.cl
            -DOUTPUT=${gpu_generated}/kernels.cl -P ${CMAKE_CURRENT_LIST_DIR}/gpu_flatten.cmake
    DEPENDS src/gpu/opencl/kernels.cl src/gpu/opencl/prelude.h src/gpu/opencl/texels.h
            ${device_headers}
    VERBATIM)
  roikit_gpu_back_end(opencl ${ROIKIT_OPENCL_INCLUDE_DIR} launcher.c ${gpu_generated}/kernels.cl)
else()
  roikit_left_out(opencl "install the OpenCL headers (opencl-headers)")
endif()

set(cards ${ROIKIT_CUDA_ARCHITECTURES})
if(cards STREQUAL "native")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE cards ERROR_QUIET)
  string(REGEX MATCHALL "7\\.5|([89]|[1-9][0-9])\\.[0-9]" cards "${cards}")
  string(REPLACE "." "" cards "${cards}")
  list(REMOVE_DUPLICATES cards)
  list(SORT cards COMPARE NATURAL)
endif()

find_program(ROIKIT_NVCC nvcc PATHS /usr/local/cuda/bin)
if(NOT cards)
  roikit_left_out(cuda "found no card of sm_75 or later; name some in ROIKIT_CUDA_ARCHITECTURES")
  return()
elseif(ROIKIT_NVCC)
  file(REAL_PATH ${ROIKIT_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH nvcc_dir)
  find_path(ROIKIT_CUDA_INCLUDE_DIR cuda.h
            HINTS ${nvcc_dir}/../include ${nvcc_dir}/../targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
  execute_process(COMMAND ${ROIKIT_NVCC} --version OUTPUT_VARIABLE nvcc_version)
  string(REGEX MATCH "release ([0-9]+)" nvcc_version "${nvcc_version}")
  set(cuda_major ${CMAKE_MATCH_1})
endif()
if(NOT ROIKIT_NVCC OR NOT ROIKIT_CUDA_INCLUDE_DIR OR NOT cuda_major GREATER_EQUAL 12)
  roikit_left_out(cuda "install the CUDA toolkit (nvcc), version 12 or later")
  return()
endif()

# One PTX serves every card, so the front end runs once. Cards that this nvcc predates take the PTX.
execute_process(COMMAND ${ROIKIT_NVCC} --list-gpu-code OUTPUT_VARIABLE known_cards)
string(REGEX MATCHALL "[0-9]+" known_cards "${known_cards}")
list(GET cards 0 lowest)
while(lowest GREATER 75 AND NOT lowest IN_LIST known_cards)
  math(EXPR lowest "${lowest} - 1")
endwhile()
set(codes compute_${lowest})
foreach(card IN LISTS cards)
  if(card IN_LIST known_cards)
    string(APPEND codes ,sm_${card})
  endif()
endforeach()

foreach(bits 32 64)
  add_custom_command(
    OUTPUT ${gpu_generated}/float${bits}.fatbin
    COMMAND ${ROIKIT_NVCC} -fatbin -arch=compute_${lowest} -code=${codes} -fmad=false
            -Xfatbin=-compress-all -DRK_FLOAT${bits} -I${PROJECT_SOURCE_DIR}/src
            ${PROJECT_SOURCE_DIR}/src/gpu/cuda/kernels.cu -o ${gpu_generated}/float${bits}.fatbin
    DEPENDS src/gpu/cuda/kernels.cu src/gpu/cuda/prelude.h ${device_headers}
    COMMENT "Compiling the float${bits} CUDA kernels for ${codes}"
    VERBATIM)
endforeach()
roikit_gpu_back_end(cuda ${ROIKIT_CUDA_INCLUDE_DIR} backend.c
                    ${gpu_generated}/float32.fatbin ${gpu_generated}/float64.fatbin)
set_property(SOURCE src/gpu/cuda/backend.c APPEND PROPERTY COMPILE_DEFINITIONS
             RK_CUDA_TARGETS="sm_${lowest}" RK_CUDA_MAJOR="${cuda_major}")
