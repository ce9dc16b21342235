# Builds the program `stemma`, the Lua module `lua/stemma/native.so` and `libstemma.so` from one set of objects.
cmake_minimum_required(VERSION 3.18)
project(stemma VERSION 0.3.0 LANGUAGES C)

option(STEMMA_WERROR "Treat warnings as errors" OFF)
option(STEMMA_LTO "Optimise across files in a Release build" ON)
option(STEMMA_FUZZ "Instrument for libFuzzer, with clang; see scripts/fuzz" OFF)
set(STEMMA_PROFILE "" CACHE STRING "With GCC, \"generate\" a profile when run, or \"use\" it; see scripts/build")
set(STEMMA_SANITIZE "" CACHE STRING "Sanitizers: \"address,undefined\" or \"thread\"")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Assertions stay: stopping on a broken invariant loses nothing, and storing its result might.
set(CMAKE_C_FLAGS_RELEASE "-O2")

add_compile_options(-Wall -Wextra $<$<BOOL:${STEMMA_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed)
# GCC clears a struct with `rep stos`, which takes longer to start than our structs take to clear.
include(CheckCCompilerFlag)
set(INLINE_CLEARING -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign)
check_c_compiler_flag(${INLINE_CLEARING} HAS_INLINE_CLEARING)
if(HAS_INLINE_CLEARING AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT CMAKE_C_CLANG_TIDY)
  add_compile_options(${INLINE_CLEARING})
endif()
if(STEMMA_SANITIZE)
  add_compile_options(-fsanitize=${STEMMA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g)
  add_link_options(-fsanitize=${STEMMA_SANITIZE})
elseif(STEMMA_LTO)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
endif()

add_compile_options($<$<BOOL:${STEMMA_FUZZ}>:-fsanitize=fuzzer-no-link>)

if(STEMMA_PROFILE STREQUAL generate)
  add_compile_options(-fprofile-generate -fprofile-update=prefer-atomic)
  add_link_options(-fprofile-generate)
elseif(STEMMA_PROFILE STREQUAL use)
  # What the training has not run, or what has been edited since, is optimised as usual.
  add_compile_options(-fprofile-use -fprofile-partial-training -Wno-missing-profile -Wno-coverage-mismatch)
  # A step goes through dozens of short functions. The profile keeps this from growing the cold ones.
  add_compile_options(--param=max-inline-insns-auto=200 --param=inline-unit-growth=100)
  add_link_options(--param=inline-unit-growth=100)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_search_module(MSGPACK REQUIRED IMPORTED_TARGET msgpack-c msgpackc msgpack)
pkg_search_module(LUA REQUIRED lua5.4 lua-5.4 lua54 lua>=5.4)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
  glib-2.0 gnutls jansson libcrypto libcurl libmicrohttpd libpq libuv libxxhash sqlite3)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
# Static, because every step calls Lua's API many times, and a shared library taxes each call.
find_library(LUA_ARCHIVE NAMES liblua5.4.a liblua54.a liblua.a HINTS ${LUA_LIBRARY_DIRS} REQUIRED)

file(GLOB_RECURSE COMMON_SOURCES CONFIGURE_DEPENDS runtime/*.c bindings/behaviour/*.c bindings/host/*.c)
file(GLOB_RECURSE CLI_SOURCES CONFIGURE_DEPENDS bindings/cli/*.c)
file(GLOB_RECURSE EMBEDDED_FILES CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  bindings/host/lua/* bindings/behaviour/lua/* runtime/api/portal/* bindings/host/types/* bindings/cli/template/*)
file(GLOB_RECURSE HOST_LUA_FILES CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/bindings/host/lua
  bindings/host/lua/*)

add_custom_command(OUTPUT embedded_files.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${EMBEDDED_FILES}" -DOUTPUT=${PROJECT_BINARY_DIR}/embedded_files.c
          -P scripts/cmake/embed.cmake
  DEPENDS scripts/cmake/embed.cmake ${EMBEDDED_FILES}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)

foreach(file IN LISTS HOST_LUA_FILES)
  add_custom_command(OUTPUT lua/${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/bindings/host/lua/${file} lua/${file}
    DEPENDS bindings/host/lua/${file} VERBATIM)
  list(APPEND HOST_LUA_COPIES lua/${file})
endforeach()
add_custom_target(host_lua ALL DEPENDS ${HOST_LUA_COPIES})

add_library(common OBJECT ${COMMON_SOURCES} ${PROJECT_BINARY_DIR}/embedded_files.c)
target_include_directories(common PUBLIC runtime runtime/include bindings)
target_include_directories(common SYSTEM PUBLIC ${LUA_INCLUDE_DIRS})
target_compile_definitions(common PUBLIC _GNU_SOURCE STEMMA_VERSION="${PROJECT_VERSION}")
target_link_libraries(common PUBLIC PkgConfig::MSGPACK PkgConfig::LIBRARIES Threads::Threads m)

add_executable(stemma ${CLI_SOURCES})
target_link_libraries(stemma PRIVATE common PkgConfig::EDIT ${LUA_ARCHIVE} ${CMAKE_DL_LIBS})
set_target_properties(stemma PROPERTIES ENABLE_EXPORTS ON) # For C modules that the REPL requires.
if(NOT STEMMA_SANITIZE) # A sanitizer brings its own malloc.
  find_library(MIMALLOC mimalloc REQUIRED)
  # Link-time optimisation hides the calls to malloc, so the linker would think it unneeded.
  target_link_libraries(stemma PRIVATE -Wl,--no-as-needed ${MIMALLOC} -Wl,--as-needed)
endif()

# Lua and malloc are the host interpreter's. Never unloaded: threads and signal handlers point into it.
add_library(native MODULE)
target_link_libraries(native PRIVATE common)
target_link_options(native PRIVATE LINKER:-z,nodelete)
set_target_properties(native PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY lua/stemma)
add_dependencies(native host_lua)

add_library(library SHARED)
target_link_libraries(library PRIVATE common ${LUA_LINK_LIBRARIES})
target_link_options(library PRIVATE LINKER:-z,nodelete LINKER:--version-script=${PROJECT_SOURCE_DIR}/scripts/install/libstemma.map)
set_target_properties(library PROPERTIES OUTPUT_NAME stemma VERSION ${PROJECT_VERSION} SOVERSION 0)

include(scripts/install/install.cmake)

# For the specs' own programs, each of which so links only what it calls.
add_library(runtime_archive STATIC EXCLUDE_FROM_ALL)
target_link_libraries(runtime_archive PUBLIC common)
add_subdirectory(spec/commons)
add_subdirectory(spec/simulation)
if(STEMMA_SANITIZE MATCHES address OR CMAKE_C_CLANG_TIDY)
  add_subdirectory(spec/fuzz)
endif()
