local files = require "spec.support.files"
local shell = require "spec.support.shell"

local function sweep(kind, how_many)
  local folder <close> = files.scratch()
  local sanitize = os.getenv("STEMMA_SANITIZE") or ""
  local job <close> = shell.start {
    "timeout", "600", "sh", "-ec", [[
      cc $1 -D_GNU_SOURCE -rdynamic -o "$0/.saboteur" spec/sweeps/saboteur.c \
        $(pkg-config --cflags --libs lua5.4 sqlite3)
      exec "$0/.saboteur" spec/sweeps/sweep.lua "$2" "$3" "$0"
    ]], folder.path, sanitize ~= "" and "-fsanitize=" .. sanitize or "", kind, how_many,
  }
  local status, output = job:wait()
  assert.are.equal(0, status, output)
  local runs, troubled = output:match("^(%d+)\t(%d+)\n$")
  -- Some failures need no operator: a queue tries again, and a checkpoint can wait.
  assert.is_true(tonumber(runs) > 50 and tonumber(troubled) > runs / 3, output)
end

describe("a mixed workload comes to the same result", function()
  it("whichever one write, sync or truncation of its store fails #slow", function() sweep("write", 1) end)
  it("wherever the disk becomes full, and stays so until a restart #slow", function() sweep("write", "all") end)
  -- Lua collects garbage and tries once more.
  it("whichever allocation of its scripts is refused", function() sweep("allocation", 2) end)
end)
