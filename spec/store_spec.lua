local files = require "spec.support.files"
local program = require "spec.support.program"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local testing = require "stemma.testing"

local BANK = "spec/fixtures/bank.lua"
local PAGE_BYTES = 8192

local function serve(data) return program.run { "serve", "--data", data, "--listen", "127.0.0.1:0" } end

local function assert_refused(data, cause)
  local done = serve(data)
  assert.are.equal(1, done.status, done.err)
  assert.matches(cause, done.err, 1, true)
  assert.matches(data, done.err, 1, true)
end

local function sql(data, statement) return shell.run { "sqlite3", data .. "/stemma.db", statement } end

describe("a data folder", function()
  it("is refused to a second process, and the first goes on", function()
    local bank <close> = server.start { path = BANK }
    assert_refused(bank.data, "in use by another process")
    assert.are.equal(1, bank:ask("POST /v1/call/account:ada/deposit", "1"))
  end)

  it("is refused, and left as it is, if it holds something else or a newer format", function()
    local folder <close> = files.scratch()
    local function assert_left_alone(cause)
      local before = files.read(folder.path .. "/stemma.db")
      assert_refused(folder.path, cause)
      assert.is_true(before == files.read(folder.path .. "/stemma.db"))
      os.remove(folder.path .. "/stemma.db")
    end
    folder:write("stemma.db", ("no database "):rep(1000))
    assert_left_alone("damaged")
    sql(folder.path, "CREATE TABLE theirs (x)")
    assert_left_alone("not a Stemma store")
    testing.new { data = folder.path }:close()
    sql(folder.path, "PRAGMA user_version = 99")
    assert_left_alone("format 99, from a newer Stemma")
  end)

  it("has the tables that the docs describe", function()
    local folder <close> = files.scratch()
    testing.new { data = folder.path }:close()
    local stored, documented = {}, {}
    local query = "SELECT t.name, group_concat(c.name, ', ') FROM sqlite_master t, pragma_table_info(t.name) c"
      .. " WHERE t.type = 'table' GROUP BY 1"
    for name, columns in sql(folder.path, query).out:gmatch("(%w+)|(.-)\n") do stored[name] = columns end
    local page = files.read("docs/store-format.md"):match("\n## Tables(.-)\n## ")
    for name, columns in page:gmatch("\n| `(%w+)` | `([%w_, ]+)` |") do
      documented[name] = columns
    end
    assert.is_not_nil(stored.instances)
    assert.are.same(stored, documented)
  end)
end)

describe("a full disk", function()
  it("stops the server with the cause, and all that was acknowledged is there afterwards", function()
    local bank <close> = server.start { path = BANK, under = { "prlimit", "--fsize=" .. (1 << 20) } }
    local connection <close>, acknowledged = bank:connect(), 0
    local response = connection:request("POST /v1/call/account:ada/deposit", "1")
    while response.status == 200 do
      acknowledged = response.value
      response = connection:request("POST /v1/call/account:ada/deposit", "1")
    end
    assert.are.same({ 503, "unavailable" }, { response.status, response.code })
    assert.are.equal(1, (bank.job:wait()))
    assert.matches("the disk is full", bank:logged("the store has failed").fields.cause)
    bank.options.under = nil
    bank:start()
    assert.is_true(acknowledged > 10)
    assert.is_near(acknowledged + 0.5, bank:ask("GET /v1/query/account:ada/balance"), 0.5)
  end)
end)

describe("a damaged store", function()
  it("is refused if the end of its log is lost, until the loss is accepted", function()
    local bank <close> = server.start { path = BANK }
    for _ = 1, 20 do bank:ask("POST /v1/call/account:ada/deposit", "1") end
    bank.job:kill()
    local log = files.read(bank.data .. "/stemma.db-wal")
    bank.folder:write("data/stemma.db-wal", log:sub(1, #log * 3 // 4))
    assert_refused(bank.data, "is damaged")
    os.remove(bank.data .. "/stemma.lock")
    bank:start()
    assert.is_true(bank:ask("GET /v1/query/account:ada/balance") < 20)
  end)

  it("is not taken for a new one if its database is gone", function()
    local folder <close> = files.scratch()
    testing.new { data = folder.path }:close()
    os.remove(folder.path .. "/stemma.db")
    assert_refused(folder.path, "is damaged")
  end)

  for _, kind in ipairs { "stemma.db", "backup/stemma.db" } do
    it("never gives a wrong answer, whichever page of " .. kind .. " has a bit changed", function()
      local folder <close> = files.scratch()
      local function read_all(data)
        local node <close> = testing.new { data = data }
        local all = { list = node:list(), versions = node:versions(), tokens = node:token("list") }
        for i = 1, 30 do all[i] = node:query("/account:" .. i, "kept") end
        return all
      end
      do
        local node <close> = testing.new { data = folder.path }
        node:deploy(BANK)
        node:token { role = "read" }
        for i = 1, 30 do node:call("/account:" .. i, "keep", tostring(i):rep(i * 30)) end
        node:list()
        node:backup(folder.path .. "/backup")
      end
      local whole = files.read(folder.path .. "/" .. kind)
      local right, noticed = read_all(folder.path), 0
      for page = 0, #whole // PAGE_BYTES - 1 do
        local at = page * PAGE_BYTES + (page % 2 == 0 and 105 or PAGE_BYTES - 20)
        folder:write(page .. "/stemma.db", whole:sub(1, at - 1) .. string.char(whole:byte(at) ~ 4) .. whole:sub(at + 1))
        local ok, found = pcall(read_all, folder.path .. "/" .. page)
        if ok then assert.are.same(right, found) end
        if not ok then assert.matches("is damaged", found.message) end
        noticed = noticed + (ok and 0 or 1)
      end
      assert.is_true(noticed >= 10)
    end)
  end
end)

describe("a store with more rows than one turn reads", function()
  it("lists each once, in order, also after a crash", function()
    local node <close> = testing.new()
    node:deploy {
      ["app.lua"] = [[
        local stemma = require "stemma"
        stemma.process("leaf")
        local root = stemma.process("root")
        function root:init() for i = 1, 10000 do self:spawn(("leaf:%05d"):format(i)) end end
      ]],
    }
    node:start("/root")
    node:restart()
    local listed = node:list("/root", { process = "leaf", limit = 20000 })
    assert.are.equal(10000, #listed)
    for i, row in ipairs(listed) do assert(row.path == ("/root/leaf:%05d"):format(i), row.path) end
  end)
end)
