local cluster = require "spec.support.cluster"
local code_of = require "spec.support.code_of"
local files = require "spec.support.files"
local placement = require "spec.support.placement"
local postgresql = require "spec.support.postgresql"
local servers = require "spec.support.server"
local shell = require "spec.support.shell"
local socket = require "socket"

local BANK = { path = "spec/fixtures/bank.lua" }
local SPREAD = 24 -- So many roots are on every node.

local FLEETING = [[
  local stemma = require "stemma"
  local cell = stemma.process("cell", { durable = false })
  function cell:run() self:report { cells = 1 } self:wait(function() return false end) end
  function cell.on:hang() self.state.hung = true self:wait(function() return false end) end
  local watcher = stemma.process("watcher")
  function watcher:run(path) return select(2, pcall(self.await, self, path)).code end
]]

local function each_root(process, act)
  for i = 1, SPREAD do act(("/%s:%d"):format(process, i), i) end
end

describe("a cluster #cluster #threads", function()
  it("serves every path through any node, with one idempotency key for all", function()
    local nodes <close> = cluster.start(3, BANK)
    each_root("account", function(path, i)
      for round, node in ipairs(nodes) do
        assert.are.equal(round, node:ask("POST /v1/call" .. path .. "/deposit", "1"))
      end
      for _, node in ipairs(nodes) do
        assert.are.equal(13, node:ask("POST /v1/call" .. path .. "/deposit", "10", { ["Idempotency-Key"] = i }))
      end
    end)
    for _, node in ipairs(nodes) do
      local client <close> = node:client()
      assert.are.equal(SPREAD, #client:list())
      assert.are.equal(SPREAD, client:versions("account")[1].live)
      assert.is_true(client:statistics().exported > 0)
    end
  end)

  it("has deploys, tokens and revocations on all nodes by the time that they are answered", function()
    local nodes <close> = cluster.start(2)
    local first <close> = nodes[1]:client()
    local second <close> = nodes[2]:client()
    for version = 1, 6 do
      local deployer, other = table.unpack(version % 2 == 0 and { first, second } or { second, first })
      local source = "local p = require('stemma').process('p') function p:run() return %d end"
      deployer:deploy { ["a.lua"] = source:format(version) }
      for _ = 1, 6 do assert.are.equal(version, other:start("p", nil, { wait = true })) end
    end
    local made = first:token(nil, nil, { role = "read" })
    local reader <close> = nodes[2]:client(made.token)
    assert.are.equal(6, #reader:versions())
    first:token("revoke", made.id)
    assert.are.equal("refused", code_of(reader.versions, reader))
  end)

  it("shows the logs and changes of all nodes on each", function()
    local nodes <close> = cluster.start(2, BANK)
    local client <close> = nodes[2]:client()
    local watched = client:watch()[1].sequence
    each_root("account", function(path) client:call(path, "note", "hello") end)
    local from, started = {}, 0
    for _, entry in ipairs(client:logs()) do from[entry.node] = (from[entry.node] or 0) + 1 end
    assert.are.equal(SPREAD, from.node1 + from.node2)
    for _, change in ipairs(client:watch(nil, { after = watched })) do
      if change.status == "running" then started = started + 1 end
    end
    assert.are.equal(SPREAD, started)
  end)

  it("keeps a request open while a drain moves its instance, and refuses to drain the last node", function()
    local nodes <close> = cluster.start(2, BANK)
    local client <close> = nodes[1]:client()
    local waiting = {}
    each_root("order", function(path, i)
      client:start(path)
      waiting[i] = nodes[i % 2 + 1]:connect()
      waiting[i]:send("GET /v1/result" .. path)
    end)
    assert.are.equal(0, nodes[1]:run { "drain", "node2" }.status)
    assert.matches("node1 %(this%) +up +256 .*node2 +drained +0 ", nodes[1]:run { "nodes" }.out)
    each_root("order", function(path, i)
      client:send(path, "pay", i)
      local connection <close> = waiting[i]
      assert.are.equal(i, connection:read().value.paid)
    end)
    assert.are.equal("refused", code_of(client.drain, client, "node1"))
    assert.are.equal("not_found", code_of(client.drain, client, "node9"))
  end)

  it("falls back on a drained node when no other is left", function()
    local nodes <close> = cluster.start(2, BANK)
    each_root("account", function(path) nodes[2]:ask("POST /v1/call" .. path .. "/deposit", "1") end)
    nodes[1]:ask("POST /v1/drain/node1")
    assert.are.equal(0, nodes[2]:stop())
    each_root("account", function(path)
      assert.are.equal(2, nodes[1]:ask("POST /v1/call" .. path .. "/deposit?timeout=20s", "1"))
    end)
  end)

  it("leaves memory-only instances where they are when a node joins, and tells of those that a drain loses", function()
    local nodes <close> = cluster.start(1, { source = FLEETING })
    local client <close> = nodes[1]:client()
    each_root("cell", function(path) client:start(path) end)
    local other <close> = nodes:add():client()
    servers.eventually(function() return other:nodes()[2].partitions > 100 end)
    assert.are.equal(SPREAD, #other:list(nil, { process = "cell" }))
    each_root("watcher", function(path, i) other:start(path, "/cell:" .. i) end)
    local hanging <close> = nodes[2]:connect()
    hanging:send("POST /v1/call/cell:1/hang")
    servers.eventually(function() return other:summary("/").values.cells and other:inspect("/cell:1").state.hung end)
    other:drain("node1")
    each_root("watcher", function(path) assert.are.equal("lost", other:result(path)) end)
    assert.are.equal("ended", hanging:read().code)
    servers.eventually(function() return other:summary("/").values.cells == nil end)
  end)

  it("gives no answer ahead of what was sent before it, to a node that is behind", function()
    local nodes <close> = cluster.start(2, { "--workers", "1", "--limit", "step_time=600ms", source = [[
      local p = require("stemma").process("p", { on_demand = true })
      function p.on:spin() while true do end end
      function p.on:note(text) table.insert(self.state, text:sub(1, 4)) return self.state end
      function p.on:flood(to)
        self:send(to, "spin")
        self:sleep(0.1)
        self:send(to, "note", ("bulk"):rep(600000))
        self:sleep(0.2)
        self:send(to, "note", "sent")
      end
    ]] })
    local here, there = placement.path(nodes[1], "p"), placement.path(nodes[2], "p")
    local client <close> = nodes[1]:client()
    client:call(here, "note", "made")
    client:call(there, "flood", here)
    assert.are.same({ "made", "bulk", "sent", "next" }, client:call(here, "note", "next"))
  end)

  it("refuses a node whose config does not fit, but lets one add a database", function()
    local folder <close> = files.scratch()
    local nodes <close> = cluster.start(1, { "--database", "bank=sqlite:" .. folder.path .. "/bank" })
    local function join(...)
      return shell.run {
        shell.STEMMA, "serve", "--store", nodes.url, "--data", folder.path, "--listen", "127.0.0.1:0", ...
      }
    end
    assert.matches("does not fit the cluster: the others, such as node1, have the database 'bank'", join().err, 1, true)
    local done = join("--limit", "message_bytes=1KiB")
    assert.are.equal(1, done.status)
    assert.matches("have the limit message_bytes = 16777216", done.err, 1, true)
    nodes:add { "--database", "more=sqlite:" .. folder.path .. "/more" }
    nodes:settle(2)
  end)

  it("numbers nodes that join at the same moment under one name", function()
    local folder <close> = files.scratch()
    local words = { "env", "STEMMA_TOKEN=a-token-for-specs", shell.STEMMA, "serve", "--store", postgresql.store(),
      "--node", "twin", "--data", folder.path, "--listen", "127.0.0.1:0" }
    local one <close> = shell.start(words)
    local two <close> = shell.start(words)
    local three <close> = shell.start(words)
    local names = {}
    for i, job in ipairs { one, two, three } do names[i] = job:line():match('"node":"(.-)"') end
    table.sort(names)
    assert.are.same({ "twin", "twin-2", "twin-3" }, names)
  end)

  it("takes the config that the docs show", function()
    local url = postgresql.store()
    local config = files.read("docs/cluster.md"):match("```lua config\n(.-)```")
    local node <close> = servers.start { config = config, under = { "STORE=" .. url } }
    local nodes <close> = cluster.start(0, nil, url)
    nodes:add()
    assert.are.equal(2, #node:ask("GET /v1/nodes"))
  end)

  it("is not joined by a URL that is wrong, and never shows its password", function()
    local folder <close> = files.scratch()
    for _, url in ipairs { "mysql://a:hunter2@b/c", postgresql.store():gsub("stemma@", "nobody:hunter2@") .. "" } do
      local done = shell.run { shell.STEMMA, "serve", "--store", url, "--data", folder.path, "--listen", "127.0.0.1:0" }
      assert.is_true(done.status == 1 or done.status == 2)
      assert.is_truthy(done.err:find("expected a URL") or done.err:find('"nobody" does not exist'), done.err)
      assert.is_nil(done.err:find("hunter2"))
    end
  end)
end)

describe("a cluster #cluster #slow", function()
  it("goes by the database's clock, whatever its nodes' say", function()
    local nodes <close> = cluster.start(1, BANK)
    local library = shell.run { "sh", "-c", "ls /usr/lib/*/faketime/libfaketimeMT.so.1" }.out:match("%S+")
    for _, offset in ipairs { "+3h", "-2d" } do
      nodes:add { under = { "LD_PRELOAD=" .. library, "FAKETIME=" .. offset, "FAKETIME_DONT_FAKE_MONOTONIC=1" } }
    end
    nodes:settle(3)
    assert.is_true(nodes[2]:logged("listening").time > socket.gettime() + 3600)
    each_root("account", function(path, i)
      local client <close> = nodes[i % 3 + 1]:client()
      assert.are.equal(1, client:call(path, "deposit_later", { after = 0.01, amount = 1 }, { timeout = "1m" }))
      assert.is_true(math.abs(client:inspect(path).started - socket.gettime()) < 60)
    end)
  end)

  it("answers for memory-only instances whose node has been killed", function()
    local nodes <close> = cluster.start(2, { source = FLEETING })
    local client <close> = nodes[1]:client()
    local hanging = {}
    each_root("cell", function(path, i)
      client:start(path)
      hanging[i] = nodes[1]:connect()
      hanging[i]:send("POST /v1/call" .. path .. "/hang")
      servers.eventually(function() return client:inspect(path).state.hung end)
    end)
    nodes[2].job:kill()
    nodes:settle(1)
    local survivors = 0
    each_root("cell", function(path, i)
      local connection <close> = hanging[i]
      if code_of(client.inspect, client, path) == "nothing" then
        survivors = survivors + 1
      else
        assert.are.equal("ended", connection:read().code)
      end
    end)
    assert.is_true(survivors > 0 and survivors < SPREAD)
    servers.eventually(function() return client:summary("/").values.cells.count == survivors end)
  end)

  it("stops a node cleanly that has been taken for dead", function()
    local pg <close> = postgresql.start()
    local nodes <close> = cluster.start(1, nil, pg:url("one"))
    nodes[1]:signal("STOP")
    pg:sql("one", "update stemma.cuts set fenced = true")
    nodes[1]:signal("TERM")
    nodes[1]:signal("CONT")
    assert.are.equal(0, (nodes[1].job:wait()))
  end)

  it("refuses requests while PostgreSQL is away, says so, and goes on with all that it had", function()
    local pg <close> = postgresql.start()
    local nodes <close> = cluster.start(2, { source = FLEETING }, pg:url("one"))
    local client <close> = nodes[1]:client()
    each_root("cell", function(path) client:start(path) end)
    pg:kill()
    nodes[1]:logged("the store is away")
    assert.are.equal(503, nodes[1]:request("GET /healthz").status)
    assert.are.equal("unavailable", code_of(client.call, client, "/cell:1", "hang", nil, { timeout = 0.1 }))
    assert.are.equal("unavailable", code_of(client.list, client))
    pg:start()
    for _, node in ipairs(nodes) do node:logged("the store is back") end
    assert.are.equal(SPREAD, #client:list())
  end)

  it("is what scripts/cluster starts", function()
    local probe = assert(socket.bind("127.0.0.1", 0))
    local _, port = probe:getsockname()
    probe:close()
    local job <close> = shell.start { "env", "NODES=1", "PORT=" .. port, "scripts/cluster", "spec/fixtures/bank.lua" }
    local line
    repeat line = assert(job:line()) until line:find("^export ")
    local done = shell.run { "sh", "-c", line .. '; "$0" call /account:1 deposit 5', shell.STEMMA }
    os.execute("kill " .. job.pid)
    assert.are.equal(0, (job:wait()))
    assert.are.equal("5\n", done.out)
  end)
end)
