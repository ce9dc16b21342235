local cluster = require "spec.support.cluster"
local files = require "spec.support.files"
local postgresql = require "spec.support.postgresql"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local socket = require "socket"

-- What Stemma sends at each stage, as a pattern.
local STAGES = {
  { "the last statement", "credit%-" },
  { "the marker", "^B.*" .. ("%x"):rep(32) },
  { "the first phase", "prepare transaction", two_phases = true },
  { "the commit", "^Q....commit%z" },
  { "the second phase", "commit prepared", two_phases = true },
  { "the marker's removal", "where key in" },
}

describe("a transaction across kill -9 #slow", function()
  local pg, proxy, orders, bank, to, last_id

  local function order(line, answer)
    if line then orders:send(line .. "\n") end
    assert.are.equal(answer, (orders:receive()))
  end

  lazy_setup(function()
    pg = postgresql.start()
    proxy = shell.start { "lua5.4", "spec/fixtures/sql_proxy.lua", pg.port }
    local port, desk = proxy:line():match("(%d+) (%d+)")
    proxy.port, orders = tonumber(port), assert(socket.connect("127.0.0.1", desk))
    orders:settimeout(30)
  end)
  lazy_teardown(function()
    local _ <close> = pg
    local _ <close> = proxy
  end)
  after_each(function() local _ <close> = bank end)

  local function open_bank(database, port)
    to, last_id = database, 0
    pg:sql("one", "drop table if exists debits; create table debits (id int, stamp serial)")
    pg:sql(to, "drop table if exists credits; create table credits (id int, note text)")
    bank = server.start {
      path = "spec/fixtures/teller.lua",
      "--database", "one=" .. pg:url("one", port), "--database", to .. "=" .. pg:url(to, port),
    }
  end

  local function send_move(client, teller, id) client:send("/teller:" .. teller, "move", { id = id, to = to }) end

  -- Even ids have committed once, with the letter of the very attempt that did, and odd ones have left nothing.
  local function check_books(tellers)
    local client, moved, ids = bank:client(), 0, {}
    for teller = 1, tellers do
      local _, err = pcall(client.call, client, "/teller:" .. teller, "move", { id = -1, to = to })
      assert.are.equal("refused", err.code)
      moved = moved + client:query("/teller:" .. teller, "moved")
    end
    for id = 2, last_id, 2 do ids[#ids + 1] = id end
    server.eventually(function() return client:inspect("/letters").mail == 0 end)
    local letters = client:inspect("/letters").state
    table.sort(letters, function(a, b) return tonumber(a:match("%d+")) < tonumber(b:match("%d+")) end)
    assert.are.equal(#ids, moved)
    assert.are.equal(table.concat(letters, "\n"), pg:sql("one", "select * from debits order by id"))
    assert.are.equal(table.concat(ids, "\n"), pg:sql(to, "select id from credits order by id"))
    server.eventually(function()
      return pg:sql("one", "select (select count(*) from pg_prepared_xacts) + count(*) from stemma_markers") == "0"
    end)
  end

  local function kill_stemma()
    bank.job:kill()
    order("drop", "done")
    bank:start()
  end

  local function kill_postgresql()
    pg:kill()
    order("drop", "done")
    pg:start()
  end

  -- The packet arrives only once the new node has begun to ask what became of it.
  local function kill_stemma_and_pass_late()
    bank:restart()
    socket.sleep(0.15)
    order("pass", "done")
  end

  it("makes `terminate` wait for a commit that is on its way, and keeps the handler's reply with it", function()
    open_bank("one", proxy.port)
    order("after " .. STAGES[4][2], "armed")
    local call <close> = bank:connect()
    local terminate <close> = bank:connect()
    call:send("POST /v1/call/teller:1/move", '{"id": 2, "to": "one"}')
    order(nil, "halted")
    terminate:send("POST /v1/terminate/teller:1")
    socket.sleep(0.1)
    order("drop", "done")
    assert.are.same({ 200, 1 }, { terminate:read().status, call:read().value })
    server.eventually(function() return bank:client():inspect("/letters").state[1] end)
    assert.are.same({ "2|1" }, bank:client():inspect("/letters").state)
  end)

  it("takes a queue's message, changes rows and sends, all or nothing", function()
    open_bank("one", proxy.port)
    bank:client():call("/teller:1", "work", "/queue:moves")
    for _, timing in ipairs { "before", "after" } do
      order(timing .. " " .. STAGES[4][2], "armed")
      last_id = last_id + 2
      bank:client():send("/queue:moves", "move", { id = last_id, to = to })
      order(nil, "halted")
      kill_stemma()
      last_id = last_id + 2
      bank:client():call("/queue:moves", "move", { id = last_id, to = to })
      check_books(1)
    end
  end)

  -- The node goes on with its commit once another has taken over, and found that it had not begun.
  it("is not committed again by a node that was only frozen #cluster", function()
    open_bank("one")
    bank:stop()
    local options = { path = "spec/fixtures/teller.lua", "--database", "one=" .. pg:url("one", proxy.port) }
    local nodes <close> = cluster.start(1, options)
    order("before " .. STAGES[2][2], "armed")
    last_id = 2
    send_move(nodes[1]:client(), 1, last_id)
    order(nil, "halted")
    nodes[1]:signal("STOP")
    local finished = bank
    local _ <close> = finished
    bank = server.start { "--store", nodes.url, "--database", "one=" .. pg:url("one") }
    server.eventually(function() return pg:sql("one", "select count(*) from debits") == "1" end)
    check_books(1)
    local open = pg:sql("one", "select count(*) from pg_stat_activity where state = 'idle in transaction'")
    nodes[1]:signal("CONT")
    order("drop", "done")
    nodes[1]:logged("joining again")
    nodes[1].job:kill()
    assert.are.equal("0", open)
    check_books(1)
  end)

  for _, database in ipairs { "one", "two" } do
    local setting = database == "one" and "with one database" or "with two databases"
    for name, plan in pairs {
      ["of Stemma"] = { kill_stemma, "before", "after" },
      ["of Stemma, whose last words arrive late,"] = { kill_stemma_and_pass_late, "before" },
      ["of PostgreSQL"] = { kill_postgresql, "before", "after" },
    } do
      it(("%s at each stage, %s, leaves one letter for each transfer"):format(name, setting), function()
        open_bank(database, proxy.port)
        for _, stage in ipairs(STAGES) do
          for i = 2, (database == "two" or not stage.two_phases) and #plan or 0 do
            order(plan[i] .. " " .. stage[2], "armed")
            last_id = last_id + 2
            send_move(bank:client(), 1, last_id)
            order(nil, "halted")
            plan[1]()
            check_books(1)
          end
        end
      end)
    end

    it(("of either under load, %s, leaves one letter for each transfer"):format(setting), function()
      open_bank(database)
      for round = 1, 6 do
        local client = bank:client()
        for teller = 1, 16 do client:suspend(client:start(("/teller:%d"):format(round * 16 - 16 + teller))) end
        for _ = 1, 160 do
          last_id = last_id + 1
          send_move(client, round * 16 - last_id // 2 % 16, last_id)
        end
        for teller = 1, 16 do client:resume("/teller:" .. round * 16 - 16 + teller) end
        if round % 2 == 0 then pg:kill() end
        if round % 4 ~= 0 then bank:restart() end
        if round % 2 == 0 then pg:start() end
      end
      check_books(96)
    end)
  end
end)

describe("a transaction on SQLite across kill -9 #slow", function()
  it("leaves one letter for each transfer", function()
    local folder <close> = files.scratch()
    local file = folder.path .. "/bank.db"
    local function sql(text) return shell.run { "sqlite3", "-cmd", ".timeout 9000", file, text }.out end
    sql "create table debits (id int, stamp int default (random())); create table credits (id int, note text)"
    local bank <close> = server.start { path = "spec/fixtures/teller.lua", "--database", "one=sqlite:" .. file }
    for round = 0, 9 do
      local client = bank:client()
      for id = round * 30 + 1, round * 30 + 30 do
        client:send("/teller:" .. id // 2 % 4, "move", { id = id, to = "one" })
      end
      bank:restart()
    end
    local client = bank:client()
    local letters = server.eventually(function()
      local found, inspected = pcall(client.inspect, client, "/letters")
      return found and #inspected.state >= 150 and inspected.state
    end)
    table.sort(letters)
    assert.are.equal(table.concat(letters, "\n") .. "\n", sql "select id || '|' || stamp from debits order by 1")
    assert.are.equal("150|150|0\n", sql "select count(*), count(distinct id), sum(id % 2) from credits")
  end)
end)
