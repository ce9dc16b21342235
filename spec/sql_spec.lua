local files = require "spec.support.files"
local postgresql = require "spec.support.postgresql"
local program = require "spec.support.program"
local raised = require "spec.support.raised"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local stemma = require "stemma"
local testing = require "stemma.testing"

local PRELUDE = [[
  local stemma = require "stemma"
  local inbox = stemma.process("inbox", { on_demand = true })
  function inbox.on:put(line) self.state[#self.state + 1] = line end
  local main = stemma.process("main", { on_demand = true })
  function main.query:state() return self.state end
  function main.on:sql(words)
    return self:transact(function(tx) return tx:query(table.unpack(words)) end)
  end ]]

local pg, folder, nodes
lazy_setup(function() pg = postgresql.start() end)
lazy_teardown(function() local _ <close> = pg end)
before_each(function() folder, nodes = files.scratch(), {} end)
after_each(function()
  local _ <close> = folder
  for _, node in ipairs(nodes) do node:close() end
end)

local function sql(node, ...) return node:call("/main:sql", "sql", { "db", ... }) end
local function mail(node) return node:send("/inbox", "put", "end") or node:inspect("/inbox").state end

-- A node whose database `db` has a table `t` with the rows 1 and 2, in which `n` is 0.
local function open(source, url, settings)
  settings = settings or {}
  settings.databases = { db = url, two = pg:url("two"), lite = "sqlite:" .. folder.path .. "/lite.db" }
  local node = testing.new(settings)
  nodes[#nodes + 1] = node
  node:deploy { ["script.lua"] = PRELUDE .. source }
  sql(node, "drop table if exists t")
  sql(node, "create table t (id integer primary key, n integer not null)")
  sql(node, "insert into t values (1, 0), (2, 0)")
  return node
end

local function total(node) return sql(node, "select cast(sum(n) as integer) as n from t")[1].n end

for _, engine in ipairs { "SQLite", "PostgreSQL" } do
  for mode, settings in pairs {
    ["four workers #threads"] = { workers = 4 },
    ["replay verified"] = { verify_replay = true },
    ["idle instances evicted"] = { limits = { resident = 0 } },
  } do
    describe(("a transaction on %s [%s]"):format(engine, mode), function()
      local function deploy(source)
        return open(source, engine == "SQLite" and "sqlite:" .. folder.path .. "/my bank.db" or pg:url("one"), settings)
      end

      it("keeps rows, state, sends and spawns together, or none of them", function()
        local node = deploy [[
          local child = stemma.process("child")
          function child:run() self:send("/inbox", "put", "child") end
          function main.on:add(move)
            self.state.asked = (self.state.asked or 0) + 1
            local seen = 0
            local ok, changed, second = pcall(self.transact, self, function(tx)
              self.state.sum = (self.state.sum or 0) + move.n
              self:send("/inbox", "put", move.n)
              self:undo(function() self:send("/inbox", "put", "undo " .. move.n) end)
              local changed = tx:exec("db", "update t set n = n + $2 where id <= $1", 2, move.n)
              seen = tx:query("db", "select n from t where id = 1")[1].n
              self:spawn("child:only")
              for i = 1, 300 do self.state["k" .. i % 150] = move.n end
              tx:query("db", "select 1")
              if move.replace then self.state = { replaced = true } end
              if move.fail then error { code = "no" } end
              return changed, "second"
            end)
            self:sleep(1)
            if move.fail then error { code = changed.code, seen = seen } end
            return { ok, changed, second, seen }
          end ]]
        assert.are.same({ true, 2, "second", 5 }, node:call("/main", "add", { n = 5 }))
        assert.are.equal(12, raised(node.call, node, "/main", "add", { n = 7, fail = true }).seen)
        assert.are.equal("no", raised(node.call, node, "/main", "add", { n = 9, fail = true, replace = true }).code)
        local state = node:query("/main", "state")
        assert.are.same({ 3, 5, 5, 5 }, { state.asked, state.sum, state.k0, state.k149 })
        node:restart()
        assert.are.same(state, node:query("/main", "state"))
        assert.are.equal(10, total(node))
        assert.are.same({ 5, "child", "end" }, mail(node))
      end)

      it("stays committed when its handler fails afterwards, and runs the undo", function()
        local node = deploy [[
          local function add(self, n) self:transact(function(tx)
            tx:exec("db", "update t set n = n + $1 where id = 1", n)
            self:send("/inbox", "put", n)
          end) end
          function main.on:go()
            self:undo(function() add(self, -1) end)
            add(self, 10)
            error { code = "later" }
          end ]]
        assert.are.equal("later", raised(node.call, node, "/main", "go").code)
        assert.are.equal(9, total(node))
        assert.are.same({ 10, -1, "end" }, mail(node))
      end)

      it("commits with a finish, a kept failure or a renew, and with no SQL at all", function()
        local node = deploy [[
          local function add(tx) tx:exec("db", "update t set n = n + 1 where id = 1") end
          function main.on:none() return self:transact(function() self.state.x = 1 return 5 end) end
          function main.on:spoil() return self:transact(function(tx) add(tx) return self:fail { code = "kept" } end) end
          function main.on:last() return self:transact(function(tx) add(tx) self:finish("done") return "reply" end) end
          local job = stemma.process("job")
          function job:run(again) return again or self:transact(function(tx) add(tx) return self:renew(2) end) end ]]
        assert.are.equal(5, node:call("/main", "none"))
        assert.are.equal("kept", raised(node.call, node, "/main", "spoil").code)
        assert.are.same({ "reply", "done" }, { node:call("/main", "last"), node:result("/main") })
        assert.are.equal(2, node:start("job", nil, { wait = true }))
        assert.are.same({ 3, { x = 1 } }, { total(node), node:query("/main", "state") })
      end)

      it("leaves undos the locals as they were before an attempt that ends its handler", function()
        local node = deploy [[
          function main.on:go()
            local changed = 0
            self:undo(function() self:send("/inbox", "put", changed) end)
            self:transact(function(tx)
              changed = tx:exec("db", "update t set n = 1")
              error { code = "no" }
            end)
          end ]]
        assert.are.equal("no", raised(node.call, node, "/main", "go").code)
        assert.are.same({ 0, "end" }, mail(node))
      end)

      it("is rolled back by a database's error, even one that its function catches", function()
        local node = deploy [[
          function main.on:go(words)
            self:transact(function(tx)
              tx:exec("db", "update t set n = 1")
              self:send("/inbox", "put", "sent")
              pcall(tx.exec, tx, table.unpack(words))
            end)
          end ]]
        for _, case in ipairs {
          { "sql", "23505", { "db", "insert into t values (1, 0)" } },
          { "sql", "42P01", { "db", "select * from nowhere" } },
          { "sql", "42601", { "db", "selec 1" } },
          { "sql", "42601", { "db", "select 1; commit" } },
          { "sql", "07001", { "db", "select $1" } },
          { "refused", nil, { "db", " /* a */ ; -- b\n COMMIT" } },
          { "refused", nil, { "lite", "select 1" } },
          { "not_found", nil, { "bank", "select 1" } },
        } do
          local err = raised(node.call, node, "/main", "go", case[3])
          assert.are.same({ case[1], case[2] }, { err.code, err.sqlstate })
          assert.matches('^script.lua:%d+: .*database "' .. case[3][1], err.message)
        end
        assert.are.equal(0, total(node))
        assert.are.same({ "end" }, mail(node))
      end)

      it("stalls `run` before the attempt that has a bug, so that a fix can be moved in", function()
        local source = [[
          local job = stemma.process("job")
          function job:run()
            return self:transact(function(tx)
              self.state.changed = tx:exec("db", "update t set n = n + 1")
              return self.state.changed + missing
            end)
          end ]]
        local node = deploy(source)
        node:start("/job")
        assert.are.same({ "stalled", {} }, { node:inspect("/job").status, node:inspect("/job").state })
        assert.are.equal(0, total(node))
        node:deploy { ["script.lua"] = PRELUDE .. files.edit(source, "missing", "1") }
        node:upgrade("job")
        assert.are.equal(3, node:result("/job"))
        assert.are.equal(2, total(node))
      end)

      it("takes turns with many others", function()
        local node = deploy [[
          local adder = stemma.process("adder")
          function adder:run()
            for i = 1, 3 do
              self:transact(function(tx)
                local n = tx:query("db", "select n from t where id = 1")[1].n
                self.state.count = (self.state.count or 0) + 1
                tx:exec("db", "update t set n = $1 where id = 1", n + 1)
              end, { isolation = "serializable" })
            end
            return self.state.count
          end
          function main.on:go() return self:map({ 1, 2, 3, 4, 5, 6 }, function() return self:spawn("adder") end) end ]]
        assert.are.same({ 3, 3, 3, 3, 3, 3 }, node:call("/main", "go"))
        assert.are.equal(18, total(node))
      end)
    end)
  end
end

describe("a transaction", function()
  it("binds and reads each kind of value", function()
    local node = open("", pg:url("one"))
    local text, bytes = "'; drop table t; -- é", "\0\255\\"
    assert.are.same(
      { { i = math.mininteger, f = 0.1, n = "0.1", b = false, t = text, y = bytes, e = "", j = "[1]" } },
      sql(node, "select $1::int8 i, $2::float8 f, $3::numeric n, $4::bool b, $5::text t, $6::bytea y, $7::bytea e,"
        .. " $8::jsonb j, $9::text z", math.mininteger, 0.1, 0.1, false, text, bytes, "", "[1]", stemma.null))
    assert.are.equal("22021", raised(sql, node, "select $1::text", "a\0b").sqlstate)
    assert.are.equal("[]", stemma.json.encode(sql(node, "select 1 where false")))
    local words = { "lite", "select $2 f, $1 i, $3 t, $4 y, $5 e, $6 z", 1, 1.0, text, bytes, "", stemma.null }
    local row = node:call("/main", "sql", words)[1]
    assert.are.same({ i = 1, f = 1.0, t = text, y = bytes, e = "" }, row)
    assert.are.same({ "integer", "float" }, { math.type(row.i), math.type(row.f) })
  end)

  it("takes a whole float for an integer, and gives SQLite's numeric as text too", function()
    local node = open("", pg:url("one"))
    assert.are.same({ { n = 1 << 60 } }, sql(node, "select $1::bigint n", 2 ^ 60))
    node:call("/main", "sql", { "lite", "create table prices as select 1 id" })
    node:call("/main", "sql", { "lite", "alter table prices add price NUMERIC(9, 2) default 12.25" })
    assert.are.same({ { id = 1, price = "12.25" } }, node:call("/main", "sql", { "lite", "select * from prices" }))
  end)

  it("may use savepoints and change settings, which no later transaction inherits", function()
    local node = open([[
      function main.on:all(texts)
        self:transact(function(tx)
          for _, text in ipairs(texts) do tx:exec(text:match("^(%a+): (.*)")) end
        end)
      end ]], pg:url("one"), { database_connections = 1 })
    node:call("/main", "all", { "db: savepoint s", "db: update t set n = 1", "db: rollback to savepoint s" })
    for _, text in ipairs { "db: ROLLBACK\nTO\ts", 'db: rollback work to"s"', "lite: rollback transaction to s" } do
      local name = text:match("%a+")
      node:call("/main", "all", { name .. ": savepoint s", name .. ": create table gone (n int)", text })
    end
    for _, text in ipairs { "db: rollback work", "lite: rollback transaction to_m" } do
      assert.are.equal("refused", raised(node.call, node, "/main", "all", { text }).code)
    end
    node:call("/main", "all", { "db: set local search_path = tenant", "two: select 1" })
    node:call("/main", "all", { "db: set search_path = tenant", "db: update public.t set n = n + 2" })
    assert.are.equal(4, total(node))
  end)

  it("refuses what it cannot do", function()
    local node = open([[
      local quick = stemma.process("quick", { durable = false })
      function quick:run() self:transact(function() end) end
      function main.on:wait() self:transact(function() self:sleep(1) end) end
      function main.on:late() self:transact(function(tx) return tx end):exec("db", "select 1") end
      function main.on:spin()
        self:transact(function(tx) self.state.n = tx:exec("db", "update t set n = 1") while true do end end)
      end
      ]], pg:url("one"), { limits = { message_bytes = "64KiB", step_time = "100ms" } })
    assert.are.equal("refused", raised(node.start, node, "quick", nil, { wait = true }).code)
    assert.matches("only on its tx", raised(node.call, node, "/main", "wait").message)
    assert.matches("is over", raised(node.call, node, "/main", "late").message)
    assert.are.equal("limit", raised(node.call, node, "/main", "spin").code)
    assert.are.same({ 0, {} }, { total(node), node:query("/main", "state") })
    assert.are.equal("bad_value", raised(sql, node, "select $1", {}).code)
    assert.are.equal("limit", raised(sql, node, "select generate_series(1, 10000000)").code)
    assert.are.equal("refused", raised(sql, node, "copy t to stdout").code)
    local attach = { "lite", "attach $1 as other", folder.path .. "/other.db" }
    assert.are.equal("42501", raised(node.call, node, "/main", "sql", attach).sqlstate)
  end)

  it("runs again after a conflict, and replay repeats what each attempt did to locals", function()
    local node = open([[
      function main.on:go(attempts)
        local draws = {}
        self:transact(function(tx)
          draws[#draws + 1] = tx:query("db", "select nextval('draws') as n")[1].n
          self:send("/inbox", "put", #draws)
          self.state.runs = (self.state.runs or 0) + 1
          if #draws < 3 then tx:exec("db", "do $$ begin raise serialization_failure; end $$") end
        end, { attempts = attempts })
        self:sleep(1)
        return draws
      end ]], pg:url("one"), { verify_replay = true })
    sql(node, "create sequence draws")
    assert.are.same({ 1, 2, 3 }, node:call("/main", "go"))
    assert.are.equal("40001", raised(node.call, node, "/main", "go", 2).sqlstate)
    assert.are.same({ { runs = 1 }, { 3, "end" } }, { node:query("/main", "state"), mail(node) })
    assert.are.same({ { { n = 3 } }, true }, node:history("/main")[4].payload)
  end)

  it("goes on when a table changes under its statements, or its markers' table is dropped", function()
    local node = open("", pg:url("one"))
    sql(node, "select * from t where id = 1")
    pg:sql("one", "alter table t add more int default 7")
    assert.are.equal(7, sql(node, "select * from t where id = 1")[1].more)
    pg:sql("one", "drop table stemma_markers")
    assert.are.equal(0, total(node))
  end)

  it("commits in two databases or in neither, and gets out of a deadlock across them", function()
    local node = open([[
      function main.on:go(move)
        self:transact(function(tx)
          tx:exec(move[1], "update t set n = n + 1 where id = 1")
          tx:exec(move[1], "select pg_sleep($1)", move.nap or 0)
          tx:exec(move[2], "update t set n = n + 1 where id = 1")
          if move.clash then tx:exec(move.clash, "insert into once values (1), (1)") end
        end)
      end
      function main.on:cross()
        local there = self:request("/main:a", "go", { "db", "two", nap = 0.2 })
        self:all { there, self:request("/main:b", "go", { "two", "db", nap = 0.2 }) }
      end ]], pg:url("one"))
    pg:sql("two", "create table t as select 1 id, 0 n")
    for name, database in pairs { db = "one", two = "two" } do
      pg:sql(database, "create table once (n int unique deferrable initially deferred)")
      assert.are.equal("23505", raised(node.call, node, "/main", "go", { "db", "two", clash = name }).sqlstate)
    end
    node:call("/main", "cross")
    assert.are.equal(2, total(node))
    assert.are.equal("2|0", pg:sql("two", "select n, (select count(*) from pg_prepared_xacts) from t"))
  end)

  it("holds back steps and queries, shows the kept state, and can be cancelled in a statement #threads", function()
    local node = open([[
      local job = stemma.process("job")
      function job:run()
        self.state.phase = "before"
        self:transact(function(tx)
          self.state.phase = "inside"
          tx:exec("db", "update t set n = 1")
          tx:exec("db", "select pg_sleep(60)")
        end)
      end
      function main.on:peek() return self:query("/job", "phase") end
      function job.when:summary(summary)
        summary.counts[self.state.phase] = 1
        return summary
      end
      function job.on:poke() self.state.poked = true end
      function job.query:phase() return self.state.phase end ]], pg:url("one"), { virtual_time = false, workers = 2 })
    node:start("/job")
    server.eventually(function()
      return pg:sql("one", "select count(*) from pg_stat_activity where wait_event = 'PgSleep'") == "1"
    end)
    node:send("/job", "poke")
    assert.are.equal("timeout", raised(node.call, node, "/main", "peek", nil, { timeout = "50ms" }).code)
    assert.are.same({ phase = "before" }, node:inspect("/job").state)
    assert.are.equal("before", server.eventually(function() return next(node:summary().counts) end))
    assert.are.equal("database", node:why("/job").cause.kind)
    node:cancel("/job")
    assert.are.equal("cancelled", raised(node.result, node, "/job").code)
    assert.are.same({ "before", 0 }, { node:query("/job", "phase"), total(node) })
  end)

  it("is delayed by a database that is down, as `why` says, and can be terminated meanwhile", function()
    local node = open([[
      function main.on:go(first)
        self:transact(function(tx)
          tx:exec(first, "select 1")
          self:send("/inbox", "put", tx:exec("db", "update t set n = n + 1"))
        end, { attempts = 2 })
      end ]], pg:url("one"))
    pg:sql("postgres", "alter database one allow_connections false")
    pg:sql("postgres", "select pg_terminate_backend(pid, 9000) from pg_stat_activity where datname = 'one'")
    for path, first in pairs { ["/main:a"] = "db", ["/main:b"] = "two", ["/main:c"] = "db" } do
      node:send(path, "go", first)
    end
    node:advance("2s")
    node:restart()
    for _, path in ipairs { "/main:a", "/main:b" } do
      assert.matches('database that is down.*"db".*not currently accepting', node:why(path).cause.message)
    end
    node:terminate("/main:c")
    pg:sql("postgres", "alter database one allow_connections true")
    node:advance("10s")
    assert.are.same({ 4, { 2, 2, "end" } }, { total(node), mail(node) })
  end)

  it("is delayed, and does not fail, by a start that leaves its database out", function()
    local one, two = "sqlite:" .. folder.path .. "/one.db", "sqlite:" .. folder.path .. "/two.db"
    local function start(databases) return testing.new { data = folder.path .. "/data", databases = databases } end
    start { db = one, two = two }:close()
    do
      local node <close> = start { two = two }
      node:deploy { ["main.lua"] = PRELUDE .. [[
        function main.on:go() self.state.rows = self:transact(function(tx) return tx:query("db", "select 1 n") end) end
      ]] }
      node:send("/main", "go")
      node:advance("1m")
      assert.matches('database that is down.*"db".*no longer names it', node:why("/main").cause.message)
      assert.are.equal("not_found", raised(node.call, node, "/main:typo", "sql", { "bd", "select 1" }).code)
    end
    local node <close> = start { db = one }
    node:advance("10s")
    assert.are.same({ rows = { { n = 1 } } }, node:query("/main", "state"))
  end)

  it("has its database named by --database, and leaves no marker", function()
    local file = folder.path .. "/é.db"
    local script = folder:write("main.lua", PRELUDE .. [[
      function main:run() return self:transact(function(tx) return tx:query("db", "select 1 as n") end) end]])
    assert.are.equal('[{"n":1}]\n', program.run { "run", script, "--database", "db=sqlite:" .. file }.out)
    assert.are.equal("0\n", shell.run { "sqlite3", file, "select count(*) from stemma_markers" }.out)
    for _, wrong in ipairs {
      "db", "db=", "db=mysql://a:hunter2@b", "postgresql://a:hunter2@b/c?d=e", "db=postgresql://a:hunter2@b/c?d=e",
    } do
      local done = program.run { "run", script, "--database", wrong }
      assert.are.equal(2, done.status)
      assert.matches("--database", done.err, 1, true)
      assert.not_matches("hunter2", done.err)
    end
  end)
end)
