# The program that spec/postgresql_store_spec.lua runs.
add_executable(commons main.c)
target_link_libraries(commons PRIVATE runtime_archive)
set_target_properties(commons PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)
if(NOT CMAKE_C_CLANG_TIDY)
  set_target_properties(commons PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
