local files = require "spec.support.files"
local postgresql = require "spec.support.postgresql"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local socket = require "socket"
local testing = require "stemma.testing"

local COMMONS = shell.STEMMA:gsub("[^/]*$", "spec/commons/commons", 1)
local SOURCE = [[
  local tally = require("stemma").process("tally", { on_demand = true })
  function tally.on:add(text)
    self.state[#self.state + 1] = text
    return #self.state
  end
]]

describe("the PostgreSQL store", function()
  local pg, url

  lazy_setup(function()
    pg = postgresql.start()
    url = pg:url("one")
  end)
  lazy_teardown(function() local _ <close> = pg end)
  before_each(function() pg:sql("one", "drop schema if exists stemma cascade") end)

  local function refusal(store) return select(2, pcall(testing.new, { store = store })).message end

  for case, behaviour in pairs {
    rows = "answers as SQLite does after random commits, folds and burials, also for long paths",
    mail = "hands parcels to those that they are for, once, and refuses a buried member",
    catalog = "keeps versions and notes, and lets one of two rival deploys through",
    expiry = "deletes what has expired in its own partitions alone",
  } do
    it(behaviour .. " #threads", function()
      local done = shell.run { COMMONS, url, case }
      assert.are.equal(0, done.status, done.out .. done.err)
    end)
  end

  it("has the tables that the docs describe", function()
    testing.new { store = url }:close()
    local described = {}
    local section = files.read("docs/store-format.md"):match("\n## PostgreSQL(.*)")
    for name, columns in section:gmatch("\n| `(%l+)` | `(.-)`") do table.insert(described, name .. "|" .. columns) end
    table.sort(described)
    assert.are.equal(table.concat(described, "\n"), pg:sql("one", [[
      select table_name, string_agg(column_name, ', ' order by ordinal_position) from information_schema.columns
      where table_schema = 'stemma' group by 1 order by 1]]))
  end)

  it("is made once by nodes that start together", function()
    local folder <close> = files.scratch()
    local file = folder:write("app.lua", 'require("stemma").process("main").run = function() return 1 end')
    local script = 'for i in 1 2 3 4; do ("$0" run "$1" "/main:$i" --store "$2" || echo no) & done; wait'
    local done = shell.run { "sh", "-c", script, shell.STEMMA, file, url }
    assert.are.equal("1\n1\n1\n1\n", done.out, done.err)
  end)

  it("refuses a later format, a missing database and a URL that it cannot read", function()
    testing.new { store = url }:close()
    pg:sql("one", "update stemma.head set format = 2")
    assert.matches("has format 2, from a newer Stemma", refusal(url))
    assert.matches('database "none" does not exist', refusal(pg:url("none")))
    for _, password in ipairs { "hush@hush", "hush/hush", "hush%zz" } do
      local message = refusal(url:gsub("stemma@", function() return "stemma:" .. password .. "@" end))
      assert.matches("%XX for any of", message, 1, true)
      assert.not_matches("hush", message)
    end
  end)

  it("commits synchronously, whatever the database's default", function()
    local node <close> = testing.new { store = url .. "&options=-csynchronous_commit%3Doff" }
    pg:sql("one", [[alter table stemma.log add check (current_setting('synchronous_commit') = 'on') not valid]])
    node:deploy { ["app.lua"] = SOURCE }
    assert.are.equal(1, node:call("/tally", "add", "x"))
  end)

  it("commits once, whether the request or its answer is lost, or the request comes late", function()
    local proxy <close> = shell.start { "lua5.4", "spec/fixtures/sql_proxy.lua", pg.port }
    local port, desk = proxy:line():match("(%d+) (%d+)")
    local orders = assert(socket.connect("127.0.0.1", desk))
    local function order(line, answer)
      if line then orders:send(line .. "\n") end
      assert.are.equal(answer, orders:receive())
    end
    local shop <close> = server.start { source = SOURCE, "--store", pg:url("one", tonumber(port)) }
    local connection <close> = shop:connect()
    for count, when in ipairs { "before", "after", "late" } do
      order((when == "after" and when or "before") .. " mark" .. count, "armed")
      connection:send("POST /v1/call/tally/add", ('"mark%d"'):format(count))
      order(nil, "halted")
      if when ~= "late" then order("drop", "done") end
      assert.are.equal(count, connection:read().value)
      if when == "late" then order("pass", "done") end
    end
    shop:restart()
    assert.are.same({ "mark1", "mark2", "mark3" }, shop:client():inspect("/tally").state)
  end)

  it("stops when the database has lost a commit that it had confirmed", function()
    local node <close> = testing.new { store = url }
    node:deploy { ["app.lua"] = SOURCE }
    node:call("/tally", "add", "x")
    pg:sql("one", "update stemma.cuts set number = number - 1")
    assert.matches("has lost commits", select(2, pcall(node.call, node, "/tally", "add", "y")).message)
  end)

  it("writes no more than has changed of a large instance, and vacuums its log #slow", function()
    local shop <close> = server.start { source = SOURCE, "--store", url }
    local client <close> = shop:client()
    local function add(text)
      client:call("/tally", "add", text)
      client:list("/tally") -- Which folds the log.
    end
    add(("x"):rep(4 << 20))
    local before = pg:sql("one", "select pg_current_wal_insert_lsn()")
    for _ = 1, 20 do add("y") end
    assert.is_true(tonumber(pg:sql("one", ("select pg_current_wal_insert_lsn() - '%s'"):format(before))) < 1 << 20)
    server.eventually(function()
      return pg:sql("one", "select vacuum_count > 0 from pg_stat_user_tables where relname = 'log'") == "t"
    end)
  end)
end)
