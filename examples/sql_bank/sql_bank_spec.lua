local files = require "spec.support.files"
local lfs = require "lfs"
local postgresql = require "spec.support.postgresql"
local shell = require "spec.support.shell"
local stemma = require "stemma"

local EXAMPLE = lfs.currentdir() .. "/examples/sql_bank"

local function check_run(...)
  local folder <close> = files.scratch()
  local done = shell.run { "env", "-C", folder.path, shell.STEMMA, "run", EXAMPLE, ... }
  assert.are.equal(0, done.status, done.err)
  assert.are.same({
    moves = { "moved", "moved", "no_account", "insufficient_funds" },
    balances = { ada = 37700, bob = 12300 },
    letters = { "Dear ada, you have sent 12000 to bob." },
  }, stemma.json.decode(done.out))
end

describe("the SQL bank writes a letter for the large transfer that commits", function()
  it("on SQLite", function() check_run() end)

  it("on PostgreSQL", function()
    local pg <close> = postgresql.start()
    check_run("--database", "bank=" .. pg:url("one"))
    assert.are.equal("12300", pg:sql("one", "select balance from accounts where id = 'bob'"))
  end)
end)
