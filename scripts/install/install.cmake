# What `cmake --install` and scripts/package put in place. No file holds the prefix, so one build serves any.
include(GNUInstallDirs)
set(HERE ${CMAKE_CURRENT_LIST_DIR})
set(SUMMARY "Runtime for durable, versioned Lua actors")
set(DATA ${CMAKE_INSTALL_DATADIR})
set(LUA_MODULES ${DATA}/lua/5.4)
set(LUA_NATIVE ${CMAKE_INSTALL_LIBDIR}/lua/5.4)

# `stemma new` finds the modules from where the program is.
file(RELATIVE_PATH MODULES_FROM_PROGRAM /${CMAKE_INSTALL_BINDIR} /${LUA_MODULES})
file(RELATIVE_PATH NATIVE_FROM_PROGRAM /${CMAKE_INSTALL_BINDIR} /${LUA_NATIVE})
set_source_files_properties(bindings/cli/new.c PROPERTIES COMPILE_DEFINITIONS
  "MODULES_FROM_PROGRAM=\"${MODULES_FROM_PROGRAM}\";NATIVE_FROM_PROGRAM=\"${NATIVE_FROM_PROGRAM}\"")

file(RELATIVE_PATH PREFIX_FROM_PKGCONFIG /prefix/${CMAKE_INSTALL_LIBDIR}/pkgconfig /prefix)
string(REGEX REPLACE "/$" "" PREFIX_FROM_PKGCONFIG ${PREFIX_FROM_PKGCONFIG})
configure_file(${HERE}/stemma.pc.in stemma.pc @ONLY)

add_custom_command(OUTPUT stemma.1.gz completion.bash completion.zsh
  COMMAND ${HERE}/describe $<TARGET_FILE:stemma>
  DEPENDS stemma ${HERE}/describe ${HERE}/stemma.1 VERBATIM)
add_custom_target(descriptions ALL DEPENDS stemma.1.gz)

install(TARGETS stemma library)
install(TARGETS native DESTINATION ${LUA_NATIVE}/stemma)
install(DIRECTORY bindings/host/lua/ DESTINATION ${LUA_MODULES})
install(DIRECTORY bindings/host/types DESTINATION ${DATA}/stemma)
install(FILES runtime/include/stemma.h TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/stemma.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${PROJECT_BINARY_DIR}/stemma.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${PROJECT_BINARY_DIR}/completion.bash DESTINATION ${DATA}/bash-completion/completions RENAME stemma)
install(FILES ${PROJECT_BINARY_DIR}/completion.zsh DESTINATION ${DATA}/zsh/vendor-completions RENAME _stemma)
install(FILES ${HERE}/stemma.service DESTINATION lib/systemd/system)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN stemma-data EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Stemma project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${SUMMARY})
set(CPACK_PACKAGE_DESCRIPTION "The server and its command line, the Lua client and test kit,\nand the C library for embedding.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION interpreters)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_DEPENDS tzdata)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, lua5.4, lua-busted")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${HERE}/postinst ${HERE}/prerm ${HERE}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
