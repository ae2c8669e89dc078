# The optional parts of a build, and ROIKIT_REQUIRE, which names those that may not be left out.

function(roikit_built part)
  set_property(GLOBAL APPEND PROPERTY roikit_built_parts ${part})
endfunction()

# `remedy` says what to install.
function(roikit_left_out part remedy)
  message(STATUS "roikit: leaving out ${part}: ${remedy}")
  set_property(GLOBAL PROPERTY roikit_remedy_${part} ": ${remedy}")
endfunction()

function(roikit_check_required_parts)
  get_property(built GLOBAL PROPERTY roikit_built_parts)
  list(JOIN built ", " names)
  message(STATUS "roikit: building ${names}")
  string(TOLOWER "${ROIKIT_REQUIRE}" required)
  string(REGEX MATCHALL "[^,; ]+" required "${required}")
  foreach(part IN LISTS required)
    if(NOT part MATCHES "^(cpu|cuda|opencl|onnxruntime)$")
      message(FATAL_ERROR "ROIKIT_REQUIRE names ${part}; it takes cpu, cuda, opencl, onnxruntime")
    elseif(NOT part IN_LIST built)
      get_property(remedy GLOBAL PROPERTY roikit_remedy_${part})
      message(FATAL_ERROR "ROIKIT_REQUIRE names ${part}, which this build leaves out${remedy}")
    endif()
  endforeach()
endfunction()
