# One program for each of targets/, in the build's spec/fuzz. See scripts/fuzz.
add_library(fuzz_common OBJECT fuzz.c $<$<NOT:$<BOOL:${STEMMA_FUZZ}>>:replay.c>)
target_include_directories(fuzz_common PUBLIC .)
target_link_libraries(fuzz_common PUBLIC common)

file(GLOB TARGET_SOURCES CONFIGURE_DEPENDS targets/*.c)
foreach(source IN LISTS TARGET_SOURCES)
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_common runtime_archive ${LUA_ARCHIVE} ${CMAKE_DL_LIBS})
  target_link_options(fuzz_${name} PRIVATE $<$<BOOL:${STEMMA_FUZZ}>:-fsanitize=fuzzer>)
endforeach()
