cmake_minimum_required(VERSION 3.18)
project(stemma VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET msgpack sqlite3 jansson glib-2.0 libxxhash libuv libedit lua5.4)

file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS runtime/*.c bindings/*.c)
add_executable(stemma ${SOURCES})
target_include_directories(stemma PRIVATE runtime runtime/include bindings)
target_compile_definitions(stemma PRIVATE _GNU_SOURCE)
target_compile_options(stemma PRIVATE -Wall -Wextra)
target_link_libraries(stemma PRIVATE PkgConfig::DEPS Threads::Threads m)
