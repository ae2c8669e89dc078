# Only the headers are needed: the provider gets ONNX Runtime's functions when it is loaded.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h
          HINTS ${ONNXRUNTIME_ROOT} ENV ONNXRUNTIME_ROOT
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session
                        onnxruntime onnxruntime/core/session)
set(api_version 0)
if(ONNXRUNTIME_INCLUDE_DIR)
  file(STRINGS ${ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_c_api.h line REGEX "define ORT_API_VERSION")
  string(REGEX MATCH "[0-9]+" api_version "${line}")
endif()
if(api_version LESS 24)
  unset(ONNXRUNTIME_INCLUDE_DIR CACHE)
  roikit_left_out(onnxruntime "install the headers of ONNX Runtime 1.24 or later (conda-forge's \
onnxruntime-cpp), and set ONNXRUNTIME_ROOT to their prefix")
  return()
endif()

add_library(roikit_onnxruntime MODULE
            graph.c match.c mmcv.c nodes.c pooler.c provider.c pyramid.c runtime.c sizes.c split.c)
target_include_directories(roikit_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(roikit_onnxruntime PRIVATE roikit_cpu)
# ONNX Runtime never says when it is done with mmcv's operators, so they last as long as the process.
target_link_options(roikit_onnxruntime PRIVATE LINKER:-z,nodelete)
roikit_built(onnxruntime)

if(ROIKIT_PYTHON)
  install(TARGETS roikit_onnxruntime LIBRARY DESTINATION roikit COMPONENT python)
endif()
if(ROIKIT_INSTALL)
  install(TARGETS roikit_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

if(ROIKIT_TESTS)
  # A test builds this itself. The target gives it a compile command for the linter.
  add_library(onnx_test_program OBJECT EXCLUDE_FROM_ALL
              ${PROJECT_SOURCE_DIR}/tests/python/onnx_runtime/from_c.c)
  target_include_directories(onnx_test_program SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
endif()
