local files = require "spec.support.files"
local postgresql = require "spec.support.postgresql"
local program = require "spec.support.program"
local raised = require "spec.support.raised"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local socket = require "socket"
local testing = require "stemma.testing"

local SOURCE = [[
  local stemma = require "stemma"
  local shop, till, errand = stemma.process("shop"), stemma.process("till"), stemma.process("errand")
  function shop:init() self.state.sum = 0 end
  function shop.on:open(count)
    for i = 1, count do
      local place = i % 2 == 0 and "anywhere" or nil
      self:spawn("till:" .. i, nil, { place = place })
      self:spawn("errand:" .. i, i, { place = place })
    end
  end
  function shop.on:sell(n)
    self.state.sum = self.state.sum + 1
    return self:call(self.path .. "/till:" .. n, "ring")
  end
  function shop.on:post(count)
    for i = 1, count do self:send("/queue:letters", "letter", i) end
  end
  function till:init() self.state.rung = 0; self:every("1h", "ring") end
  function till.on:ring() self.state.rung = self.state.rung + 1; return self.state.rung end
  function errand:init(n) self.state.n = n end
  function errand:run() return self.state.n end
]]
local VAULT = [[
  local vault = require("stemma").process("vault", { store = "cold", on_demand = true })
  function vault.on:put(n) self.state.sum = (self.state.sum or 0) + n; return self.state.sum end
  function vault.on:open() self:spawn("till:1"); self:spawn("till:2", nil, { place = "anywhere" }) end
]]

local function stores_of(node, root)
  local counts = {}
  for _, row in ipairs(node:list(root)) do
    local store = node:inspect(row.path).store
    counts[store] = (counts[store] or 0) + 1
  end
  return counts
end

local databases = 0
local function new_database()
  databases = databases % 3 + 1
  return postgresql.store(databases)
end

local SETUPS = {
  ["SQLite"] = function(folder)
    local stores = { cold = "sqlite:" .. folder .. "/cold", warm = "sqlite:" .. folder .. "/warm" }
    return { data = folder .. "/main", stores = stores }
  end,
  ["SQLite with PostgreSQL, idle instances evicted"] = function(folder)
    local stores = { cold = new_database(), warm = "sqlite:" .. folder .. "/warm" }
    return { data = folder .. "/main", stores = stores, workers = 2, limits = { resident = 0 } }
  end,
  ["three nodes #threads"] = function()
    return { store = new_database(), nodes = 3, stores = { cold = new_database(), warm = new_database() } }
  end,
}

for name, setup in pairs(SETUPS) do
  describe("named stores, on " .. name, function()
    local folder, settings, node

    before_each(function()
      folder = files.scratch()
      settings = setup(folder.path)
      node = testing.new(settings)
      node:deploy { ["shop.lua"] = SOURCE, ["vault.lua"] = VAULT }
    end)

    after_each(function()
      local _ <close> = folder
      node:close()
    end)

    it("bind a tree by its root's option, and move it with its timers, records and later children", function()
      node:call("/vault:1", "open")
      node:start("/shop")
      node:call("/shop", "open", 6)
      assert.are.same({ cold = 3 }, stores_of(node, "/vault:1"))
      assert.are.same({ main = 13 }, stores_of(node, "/shop"))
      for round, store in ipairs { "cold", "warm", "main", "cold" } do
        assert.are.same({ path = "/shop", store = store }, node:move("/shop", { store = store }))
        assert.are.equal(2 * round - 1, node:call("/shop", "sell", 2))
        if round % 2 == 0 then node:restart() end
        node:advance("1h")
        assert.are.same({ [store] = 13 }, stores_of(node, "/shop"))
        assert.are.equal(4, node:result("/shop/errand:4"))
      end
      assert.are.equal(4, node:inspect("/vault:1/till:2").state.rung)
      assert.are.equal(8, node:versions("till")[1].live)
      local paths = {}
      for i, row in ipairs(node:list("/", { after = "/shop/till:4", limit = 4 })) do paths[i] = row.path end
      assert.are.same({ "/shop/till:5", "/shop/till:6", "/vault:1", "/vault:1/till:1" }, paths)
    end)

    it("move a queue's backlog, in order, and let go of a store only once it is empty", function()
      node:start("/shop")
      node:call("/shop", "post", 2500)
      node:move("/queue:letters", { store = "warm" })
      node:send("/queue:letters", "letter", 2501)
      node:close()
      local warm = settings.stores.warm
      settings.stores.warm = nil
      assert.matches("the store 'warm' holds instances", raised(testing.new, settings).message)
      settings.stores.warm = warm
      node = testing.new(settings)
      node:move("/queue:letters", { store = "main" })
      node:send("/queue:letters", "letter", 2502)
      node:close()
      settings.stores.warm = nil
      node = testing.new(settings)
      local letters = node:peek("/queue:letters", { max = 9999 })
      assert.are.equal(2502, #letters)
      for i, letter in ipairs(letters) do assert.are.equal(i, letter.payload) end
    end)
  end)
end

describe("named stores", function()
  it("refuse what is unknown or makes no sense, and say why", function()
    local node <close> = testing.new { stores = { warm = "sqlite:unused" } }
    local err = raised(node.deploy, node, { ["vault.lua"] = VAULT })
    assert.are.equal("bad_script", err.code)
    assert.matches("vault.lua: the process 'vault': there is no store .cold.*main, warm", err.message)
    err = raised(node.deploy, node, { ["a.lua"] = VAULT:gsub('"cold"', "1") })
    assert.matches("the option 'store' is the name", err.message)
    node:deploy { ["shop.lua"] = SOURCE, ["b.lua"] = 'require("stemma").process("brief", { durable = false })' }
    node:start("/shop")
    node:start("/brief")
    for _, case in ipairs {
      { "/shop", "cold", "not_found", "no store .cold" },
      { "/shop", "postgresql://u:secret@h/d", "not_found", "no store of that name" },
      { "/shop/till:1", "warm", "bad_value", "give its root, /shop$" },
      { "/shop:2", "warm", "not_found", "no instance" },
      { "/brief", "warm", "refused", "memory only" },
    } do
      err = raised(node.move, node, case[1], { store = case[2] })
      assert.are.equal(case[3], err.code)
      assert.matches(case[4], err.message)
    end
    assert.matches("other than main", raised(testing.new, { stores = { main = "sqlite:x" } }).message)
    assert.matches("sqlite:FOLDER", raised(testing.new, { stores = { cold = "x" } }).message)
    local url = new_database()
    err = raised(testing.new, { store = url, stores = { cold = "sqlite:x" } })
    assert.matches("give a postgresql:// URL", err.message)
    assert.matches("same database", raised(testing.new, { store = url, stores = { cold = url } }).message)
  end)

  it("take the config that the docs show", function()
    local folder <close> = files.scratch()
    local config = files.read("docs/stores.md"):match("```lua config\n(.-)```")
    local shop <close> = server.start { source = SOURCE, config = config, under = { "env", "-C", folder.path } }
    shop:client():start("/shop")
    assert.are.equal("/shop is in the store orders\n", shop:run { "move", "/shop", "--store", "orders" }.out)
    assert.matches("\nstore +orders\n", shop:run { "inspect", "/shop" }.out)
    assert.is_truthy(files.read(folder.path .. "/orders/stemma.lock"))
    local vault = folder:write("vault.lua", (VAULT:gsub("cold", "orders")))
    assert.are.equal(2, program.run { "check", vault }.status)
    assert.are.equal(0, program.run { "check", vault, "--config", folder:write("config.lua", config) }.status)
  end)

  it("try an automatic upgrade of what they move, which a search for it could miss", function()
    local folder <close> = files.scratch()
    local node <close> = testing.new(SETUPS.SQLite(folder.path))
    local source = [[
      local stemma = require "stemma"
      local tree, leaf = stemma.process("tree", { upgrade = "auto" }), stemma.process("leaf", { upgrade = "auto" })
      local fixed = stemma.process("fixed")
      function tree:init() self:spawn("leaf", nil, { version = 1 }); self:spawn("fixed", nil, { version = 1 }) end
      function leaf.on:ping() end
      function fixed.on:ping() end
    ]]
    node:deploy { ["tree.lua"] = source }
    node:deploy { ["tree.lua"] = source .. "-- Another version." }
    node:start("/tree", nil, { version = 1 })
    local function versions()
      local found = {}
      for _, row in ipairs(node:list("/")) do found[row.process] = row.version end
      return found
    end
    assert.are.same({ tree = 1, leaf = 1, fixed = 1 }, versions())
    node:move("/tree", { store = "cold" })
    assert.are.same({ tree = 2, leaf = 2, fixed = 1 }, versions())
  end)

  it("move a bridge, which stays up", function()
    local far <close> = server.start { source = SOURCE }
    local folder <close> = files.scratch()
    local config = 'return { stores = { cold = "sqlite:%s" }, bridges = { eu = { url = %q, token = %q } } }'
    local near <close> = server.start { config = config:format(folder.path, far.url, far.token) }
    near:client():start("/bridge:eu/shop")
    near:client():move("/bridge:eu", { store = "cold" })
    near:client():call("/bridge:eu/shop", "open", 1)
    near:restart()
    assert.are.equal(1, near:client():call("/bridge:eu/shop", "sell", 1))
    assert.are.equal("cold", near:client():inspect("/bridge:eu").store)
  end)

  it("replace a record that an earlier life of the tree has left in another store", function()
    local node <close> = testing.new { stores = { cold = "sqlite:unused" } }
    node:deploy { ["a.lua"] = [[
      local stemma = require "stemma"
      local top, leaf = stemma.process("top", { keep = 0 }), stemma.process("leaf", { keep = "forever" })
      function top:init(n) self:spawn("leaf:1", n) end
      function leaf:init(n) self.state.n = n end
    ]] }
    node:start("/top", 1)
    node:move("/top", { store = "cold" })
    node:terminate("/top")
    node:start("/top", 2)
    node:restart()
    assert.are.same({ main = 2 }, stores_of(node, "/top"))
    assert.are.same({ n = 2 }, node:inspect("/top/leaf:1").state)
  end)

  it("finish a commit that reached only the main store, and refuse a store that is further behind", function()
    local folder <close> = files.scratch()
    local settings = SETUPS.SQLite(folder.path)
    local function put(copy)
      local node <close> = testing.new(settings)
      node:deploy { ["vault.lua"] = VAULT }
      if copy then node:backup(folder.path .. "/" .. copy) end
      local sum = node:call("/vault", "put", 1)
      return sum
    end
    local function restore(copy)
      shell.run { "sh", "-c", 'rm -r "$0/cold" && cp -r "$0/$1/stores/cold" "$0/cold"', folder.path, copy }
    end
    put("first")
    put("second")
    restore("second")
    assert.are.equal(3, put())
    restore("first")
    assert.matches("the store 'cold' does not go with the main store", raised(put).message)
    settings.data, settings.stores.cold = folder.path .. "/second", "sqlite:" .. folder.path .. "/second/stores/cold"
    assert.are.equal(2, put())
  end)

  it("show on /healthz while one in PostgreSQL is away, though the main store is SQLite #threads", function()
    local pg <close> = postgresql.start()
    local shop <close> = server.start { source = VAULT, config = ("stores = { cold = %q }"):format(pg:url("one")) }
    assert.are.equal(1, shop:ask("POST /v1/call/vault/put", "1"))
    assert.are.equal(200, shop:request("GET /healthz").status)
    pg:kill()
    assert.matches(tostring(pg.port), shop:logged("the store is away").fields.cause)
    assert.are.equal(503, shop:request("GET /healthz").status)
    pg:start()
    shop:logged("the store is back")
    assert.are.equal(200, shop:request("GET /healthz").status)
    assert.are.equal(2, shop:ask("POST /v1/call/vault/put", "1"))
  end)

  for name, is_cluster in pairs { ["one node"] = false, ["a cluster"] = true } do
    it("lose and double nothing when " .. name .. " is killed in the middle of moves #slow", function()
      local folder <close> = files.scratch()
      local options = { source = SOURCE, "--node", "victim" }
      local cold = is_cluster and new_database() or "sqlite:" .. folder.path .. "/cold"
      local main = is_cluster and new_database() or nil
      options.config = ("return { stores = { cold = %q }, store = %q }"):format(cold, main)
      local shop <close> = server.start(options)
      local _ <close> = is_cluster and server.start { config = options.config, "--node", "other" } or nil
      shop:client():start("/shop")
      shop:client():call("/shop", "open", 100)
      local KILLS = 8
      for round = 1, KILLS do
        local store = round % 2 == 1 and "cold" or "main"
        local mover <close> = shop:connect()
        local seller <close> = shop:connect()
        local sale = { "POST /v1/call/shop/sell", "2", { ["Idempotency-Key"] = "k" .. round } }
        mover:send("POST /v1/move/shop?store=" .. store)
        seller:send(table.unpack(sale))
        socket.sleep(2 ^ round / 4000)
        shop:restart()
        assert.are.equal(round, shop:ask(table.unpack(sale)))
        local client <close> = shop:client()
        client:move("/shop", { store = store })
        assert.are.equal(201, #client:list("/shop"))
        if round >= KILLS - 1 then assert.are.same({ [store] = 201 }, stores_of(client, "/shop")) end
      end
      assert.are.equal(KILLS, shop:client():inspect("/shop").state.sum)
    end)
  end
end)

describe("move --all", function()
  local function fill(data)
    local old <close> = server.start { data = data }
    local node <close> = old:client()
    node:deploy { ["shop.lua"] = SOURCE }
    node:deploy { ["shop.lua"] = SOURCE .. "-- Another version." }
    node:rollback("shop", 1)
    node:start("/shop")
    node:call("/shop", "open", 4)
    node:call("/shop", "post", 1500)
    node:call("/shop", "sell", 2, { idempotency_key = "once" })
    return node:token("create", nil, { role = "read" }).token, node:versions()
  end

  local function check(url, token, versions)
    local shop <close> = server.start { "--store", url }
    local client <close> = shop:client()
    assert.are.same(versions, client:versions())
    assert.are.equal(9, #shop:client(token):list("/shop"))
    assert.are.equal(1, client:call("/shop", "sell", 2, { idempotency_key = "once" }))
    assert.are.equal(2, client:call("/shop", "sell", 2))
    assert.are.equal(1500, #client:peek("/queue:letters", { max = 9999 }))
  end

  it("takes instances, queues, versions, keys and tokens to PostgreSQL, and retires the folder", function()
    local folder <close> = files.scratch()
    local url = new_database()
    local words = { "move", "--all", "--data", folder.path, "--store", url }
    assert.matches("there is no store in", program.run(words).err)
    local token, versions = fill(folder.path)
    do
      local _ <close> = testing.new { data = folder.path }
      assert.matches("stop the server first", program.run(words).err)
    end
    assert.matches("moved all, with 6 live instances", program.run(words).out)
    check(url, token, versions)
    assert.matches("has been moved to PostgreSQL", raised(testing.new, { data = folder.path }).message)
    assert.are.equal(0, program.run(words).status)
    fill(folder.path .. "/other")
    words[4] = folder.path .. "/other"
    assert.matches("in use already", program.run(words).err)
    testing.new { data = words[4] }:close()
  end)

  it("takes along the messages that were under way #slow", function()
    local folder <close> = files.scratch()
    local url = new_database()
    do
      local ring <close> = server.start { data = folder.path, "--workers", "4", source = [[
        local hop = require("stemma").process("hop", { on_demand = true })
        function hop.on:pass(n)
          self.state.last = n
          if n < 1e9 then self:send("/hop:" .. (n + 1) % 16, "pass", n + 1) end
        end
      ]] }
      ring:client():send("/hop:0", "pass", 0)
      server.eventually(function() return ring:client():inspect("/hop:0").state.last > 99 end)
      ring.job:kill()
    end
    assert.are.equal(0, program.run { "move", "--all", "--data", folder.path, "--store", url }.status)
    local ring <close> = server.start { "--store", url }
    local last = ring:client():inspect("/hop:0").state.last
    server.eventually(function() return ring:client():inspect("/hop:0").state.last > last + 99 end)
  end)

  it("leaves at most one of the two serving wherever it is killed, and then finishes #slow", function()
    local folder <close> = files.scratch()
    local url = new_database()
    local token, versions = fill(folder.path)
    local function serves(settings)
      local ok, node = pcall(testing.new, settings)
      local _ <close> = ok and node
      return ok and #node:versions() > 0
    end
    local kills = 0
    for request = 20, math.huge, 4 do
      local kill = "-einject=sendto:signal=KILL:when=" .. request
      local done = shell.run { "strace", "-o/dev/null", "-etrace=sendto", kill,
        shell.STEMMA, "move", "--all", "--data", folder.path, "--store", url }
      if done.status == 0 then break end
      assert.are.equal(137, done.status, done.err)
      kills = kills + 1
      assert.is_false(serves { data = folder.path } and serves { store = url })
    end
    assert.is_true(kills > 5)
    check(url, token, versions)
  end)
end)
