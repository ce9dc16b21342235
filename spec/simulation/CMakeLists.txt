# The simulator: the product's own objects, with threads, clocks, chance, memory and the store replaced as
# they are linked. See scripts/simulate.
file(GLOB SOURCES CONFIGURE_DEPENDS *.c)
add_executable(simulate ${SOURCES})
target_link_libraries(simulate PRIVATE runtime_archive ${LUA_ARCHIVE} ${CMAKE_DL_LIBS})
set_target_properties(simulate PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)
if(NOT CMAKE_C_CLANG_TIDY)
  set_target_properties(simulate PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
# A checked longjmp refuses to go to another stack.
target_compile_options(simulate PRIVATE -U_FORTIFY_SOURCE -fno-profile-use)
# Lua orders some tables by addresses, so these must be the same in each run.
target_link_options(simulate PRIVATE -no-pie -fno-profile-use)

set(REPLACED system.c)
if(NOT STEMMA_SANITIZE MATCHES address)
  list(APPEND REPLACED arena.c)
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${REPLACED})
foreach(file IN LISTS REPLACED)
  file(READ ${file} text)
  string(REGEX MATCHALL "__wrap_[a-z_]+" names "${text}")
  list(TRANSFORM names REPLACE "__wrap_" "LINKER:--wrap=")
  target_link_options(simulate PRIVATE ${names})
endforeach()
