# cmake -DROOT=dir -DINPUT=file -DOUTPUT=file -P gpu_flatten.cmake
#
# Writes INPUT with each quoted #include replaced by that file under ROOT, the first time only, since
# an OpenCL compiler gets one text and no files.

function(flatten name result)
  get_property(seen GLOBAL PROPERTY seen_${name})
  set(text "")
  if(NOT seen)
    set_property(GLOBAL PROPERTY seen_${name} ON)
    file(READ ${ROOT}/${name} text)
    string(REGEX MATCHALL "#include \"[^\"]+\"" lines "${text}")
    foreach(line IN LISTS lines)
      string(REGEX REPLACE ".*\"(.+)\"" "\\1" included "${line}")
      flatten(${included} contents)
      string(REPLACE "${line}" "${contents}" text "${text}")
    endforeach()
  endif()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

flatten(${INPUT} text)
file(WRITE ${OUTPUT} "${text}")
