include(CheckFunctionExists)

add_library(roikit_test_support STATIC support/call.c support/check.c support/element.c
            support/guarded.c support/problem.c)
target_link_libraries(roikit_test_support PUBLIC roikit::static m)
target_compile_definitions(roikit_test_support PUBLIC $<$<BOOL:${ROIKIT_EMBEDDED}>:RK_EMBEDDED>)

function(roikit_c_test name)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE roikit_test_support)
  add_test(NAME ${name} COMMAND test_${name} ${ARGN})
endfunction()

foreach(name agreement known large refusals repeatable workspace)
  roikit_c_test(${name})
endforeach()

if(ROIKIT_EMBEDDED)
  add_test(NAME symbols COMMAND ${CMAKE_NM} --undefined-only $<TARGET_FILE:roikit_static>)
  set_tests_properties(symbols PROPERTIES PASS_REGULAR_EXPRESSION "U memcpy"
                       FAIL_REGULAR_EXPRESSION "U (pthread_|dl|fopen|qsort|mmap|[a-z_]*(alloc|memalign|free))")
else()
  if(CMAKE_CROSSCOMPILING_EMULATOR)
    # qemu-user 7.2 aborts when the child of a process with threads starts one.
    roikit_c_test(threads exit_during_a_call eight_callers_at_once a_small_stack_is_enough)
  else()
    roikit_c_test(threads)
  endif()
  # This one replaces glibc's allocator, as the sanitizers do.
  check_function_exists(__libc_malloc has_glibc)
  if(has_glibc AND NOT CMAKE_C_FLAGS MATCHES "-fsanitize")
    roikit_c_test(allocation)
    target_link_options(test_allocation PRIVATE LINKER:--wrap=pthread_create)
  endif()
endif()

if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz fuzz.c support/element.c)
  target_link_libraries(fuzz PRIVATE roikit::static m -fsanitize=fuzzer)
endif()
