local files = require "spec.support.files"
local shell = require "spec.support.shell"

describe("the C program with a node inside it", function()
  it("builds against an installed library, and goes on from run to run", function()
    local folder <close> = files.scratch()
    local sanitize = os.getenv("STEMMA_SANITIZE") or ""
    local built = shell.run {
      "sh", "-ec", [[
        cmake --install "$(dirname "$1")" --prefix "$0/prefix"
        cd "$0"
        cp prefix/share/doc/stemma/examples/embed/* .
        export PKG_CONFIG_PATH=$(dirname "$(find "$0" -name stemma.pc)")
        cc $2 -std=c99 -pedantic -Wall -Wextra -Werror host.c $(pkg-config --cflags --libs stemma) -o host \
          -Wl,-rpath,"$(pkg-config --variable=libdir stemma)"
      ]], folder.path, shell.STEMMA, sanitize ~= "" and "-fsanitize=" .. sanitize or "",
    }
    assert.are.equal(0, built.status, built.err)
    local function run() return shell.run { "env", "-C", folder.path, "./host" } end
    local first = run()
    assert.are.equal(0, first.status, first.out .. first.err)
    assert.is_truthy(files.read("docs/embedding.md"):find(first.out .. "```", 1, true), first.out)
    assert.matches("\ncall: 5\n$", run().out)
    local third = run()
    assert.are.equal(1, third.status)
    assert.matches('\nerror: {"code":"crowded"', third.out)
  end)
end)
