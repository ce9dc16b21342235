-- Runs each of spec/programs with `stemma run`. Its `-- expect:` lines are its result as JSON; instead,
-- `-- exit: N TEXT` asks for that status, and for that text on stderr.
local files = require "spec.support.files"
local json = require("stemma").json
local postgresql = require "spec.support.postgresql"
local shell = require "spec.support.shell"

local function check(program, ...)
  local source = files.read(program)
  local done = shell.run { shell.STEMMA, "run", program, "--virtual-time", ... }
  local status, text = source:match("\n%-%- exit: (%d+) ([^\n]*)")
  assert.are.equal(tonumber(status or 0), done.status, done.err)
  if text then return assert.matches(text, done.err, 1, true) end
  local expected = {}
  for line in source:gmatch("\n%-%- expect: ([^\n]*)") do table.insert(expected, line) end
  assert.are.equal(json.encode(json.decode(table.concat(expected))) .. "\n", done.out)
end

for _, name in ipairs(files.list("spec/programs", ".lua")) do
  local program = "spec/programs/" .. name

  describe(program, function()
    it("runs on one worker", function() check(program, "--workers", 1) end)
    it("runs on four #threads", function() check(program, "--workers", 4) end)
    it("runs with replay verified", function() check(program, "--verify-replay") end)

    it("runs on three nodes, with children anywhere #cluster #threads", function()
      check(program, "--store", postgresql.store(), "--nodes", 3, "--anywhere", "--workers", 2)
    end)

    it("runs on disk, and says the same again after its end", function()
      local data <close> = files.scratch()
      for _ = 1, 2 do check(program, "--data", data.path) end
    end)
  end)
end
