-- From the top of a checkout: luarocks --lua-version 5.4 make scripts/install/stemma-dev-1.rockspec
rockspec_format = "3.0"
package = "stemma"
version = "dev-1"
source = { url = "git+file://." }
description = {
  summary = "stemma.client and stemma.testing: the Lua client and the test kit of Stemma",
  detailed = "It needs CMake, Ninja, and the libraries that docs/installing.md lists.",
}
supported_platforms = { "linux" }
dependencies = { "lua ~> 5.4" }

local folder = '"${STEMMA_BUILD:-build}"'
build = {
  type = "command",
  build_command = ("cmake -S . -B %s -G Ninja && cmake --build %s --target native"):format(folder, folder),
  install_command = ('mkdir -p "$(LIBDIR)/stemma" && cp %s/lua/stemma/native.so "$(LIBDIR)/stemma"'):format(folder),
  install = {
    lua = {
      ["stemma.init"] = "bindings/host/lua/stemma/init.lua",
      ["stemma.client"] = "bindings/host/lua/stemma/client.lua",
      ["stemma.testing"] = "bindings/host/lua/stemma/testing.lua",
    },
  },
  copy_directories = {},
}
