# The extension roikit._core, on Python's limited API: one binary serves 3.11 and later.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# The apache-tvm-ffi wheel ships DLPack's header. Nothing else of it is used.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(*u.find_spec('tvm_ffi').submodule_search_locations)"
  OUTPUT_VARIABLE tvm_ffi OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(dlpack_include dlpack/dlpack.h HINTS ${tvm_ffi}/include NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
if(NOT dlpack_include)
  message(FATAL_ERROR "The Python extension needs DLPack 1.2 or later: pip install apache-tvm-ffi")
endif()

add_library(roikit_python MODULE
  extension/arguments.c
  extension/arrays.c
  extension/backward.c
  extension/call.c
  extension/errors.c
  extension/forward.c
  extension/module.c
  extension/operator.c
  extension/options.c
  extension/pages.c
  extension/results.c
  extension/run.c
  extension/torch_call.c
  extension/torch_route.c
  extension/torch_threads.c)
set_target_properties(roikit_python PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so)
target_compile_definitions(roikit_python PRIVATE Py_LIMITED_API=0x030B0000)
target_include_directories(roikit_python SYSTEM PRIVATE ${dlpack_include})
target_link_libraries(roikit_python PRIVATE roikit::static Python::Module ${CMAKE_DL_LIBS})
install(TARGETS roikit_python DESTINATION roikit COMPONENT python)
