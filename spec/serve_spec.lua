local files = require "spec.support.files"
local lfs = require "lfs"
local program = require "spec.support.program"
local server = require "spec.support.server"

local BANK = "spec/fixtures/bank.lua"

local function greeter(greeting, options)
  return ([[
local greeter = require("stemma").process("greeter", { on_demand = true, %s })
function greeter.on:greet() return %s end
]]):format(options or "", greeting)
end

-- For a server that is not to start.
local function serve(words)
  local folder <close> = files.scratch()
  return program.run { "serve", "--data", folder.path, "--listen", "127.0.0.1:0", table.unpack(words) }
end

local function assert_fails(status, text, done)
  assert.are.equal(status, done.status, done.err)
  assert.matches(text, done.err, 1, true)
end

describe("stemma serve", function()
  it("makes a token that only its owner reads, keeps it, and the other commands find it", function()
    local bank <close> = server.start { path = BANK, token = false }
    local token = bank.token
    assert.are.equal("rw-------", lfs.attributes(bank.data .. "/token", "permissions"))
    bank:restart()
    assert.are.equal(token, bank.token)
    local done = bank:run { "call", "/account:ada", "deposit", "5", "--data", bank.data, env = { "STEMMA_TOKEN=" } }
    assert.are.equal("5\n", done.out)
  end)

  it("goes on from its store with no PATH", function()
    local bank <close> = server.start { path = BANK }
    bank:ask("POST /v1/call/account:ada/deposit", "5")
    bank.options.path = nil
    bank:restart()
    assert.are.equal(6, bank:ask("POST /v1/call/account:ada/deposit", "1"))
  end)

  it("says why it cannot start", function()
    local bank <close> = server.start()
    assert_fails(1, "Address already in use", serve { "--listen", "127.0.0.1:" .. bank.port })
    assert_fails(2, "HOST:PORT", serve { "--listen", "127.0.0.1:70000" })
    assert_fails(2, "--plaintext", serve { "--listen", "0.0.0.0:0" })
    assert_fails(1, "Address already in use", serve { "--listen", "0.0.0.0:" .. bank.port, "--plaintext" })
    assert_fails(2, "bad.lua:1", serve { bank.folder:write("bad.lua", "end") })
    assert_fails(2, "PATH", serve { "--watch" })
  end)

  it("logs a line of JSON for each entry, whatever its text, and at debug for each request", function()
    local bank <close> = server.start { path = BANK, "--log-level", "debug" }
    bank:ask("POST /v1/call/account:ada/note", [["two\nlines \"}"]])
    local entry = bank:logged('two\nlines "}')
    assert.are.same({ "warn", "/account:ada", { by = "ada" } }, { entry.level, entry.path, entry.fields })
    local request = bank:logged("request").fields
    assert.are.same({ "POST", "/v1/call/account:ada/note", 200 }, { request.method, request.url, request.status })

    local token = bank:ask("POST /v1/token?role=read").token
    bank:ask("POST /v1/token/revoke/" .. token)
    bank:stop()
    local log = files.read(bank.folder.path .. "/log")
    assert.matches("/v1/token/revoke", log, 1, true)
    assert.is_nil(log:find(token, 1, true) or log:find(bank.token, 1, true))
  end)
end)

describe("SIGTERM #threads", function()
  it("lets requests under way finish, answers unavailable to the rest, and loses nothing", function()
    local bank <close> = server.start { path = BANK, config = 'stop_timeout = "2s"' }
    local brief <close> = bank:connect()
    local endless <close> = bank:connect()
    local resting <close> = bank:connect()
    resting:request("POST /v1/start/order:1")
    endless:send("GET /v1/result/order:1")
    brief:send("POST /v1/call/account:ada/deposit_later", '{"amount": 5, "after": "500ms"}')
    server.eventually(function() return bank:request("GET /v1/query/account:ada/begun").value == true end)
    bank:signal()
    bank:logged("stopping")
    assert.has_error(function() bank:connect() end)
    assert.are.equal(503, resting:request("POST /v1/call/account:ada/deposit", "100").status)
    assert.are.equal(5, brief:read().value)
    assert.are.equal("unavailable", endless:read().code)
    assert.are.equal(0, (bank.job:wait()))
    bank:start()
    assert.are.equal(5, bank:ask("GET /v1/query/account:ada/balance"))
    assert.are.equal("running", bank:ask("GET /v1/inspect/order:1").status)
  end)
end)

describe("the config file", function()
  it("has no secret of its own repeated by a syntax error", function()
    local folder <close> = files.scratch()
    for _, text in ipairs { 'secrets = { KEY = "hunter2 }', 'secrets = { OLD = "a" "hunter2" }' } do
      local done = serve { "--config", folder:write("config.lua", text) }
      assert_fails(2, "config.lua:1", done)
      assert.is_nil(done.err:find("hunter2"))
    end
  end)

  it("sets plain values, as people save it, and options override it", function()
    local bank <close> = server.start {
      path = BANK,
      under = { "LEVELS=3" },
      config = '\xef\xbb\xbf-- Réglages\r\nlocal kib = 1024\r\nlisten = "127.0.0.1:1"\r\nconnections = 50\r\n'
        .. 'limits = { message_bytes = 2 * kib, message_levels = tonumber(os.getenv("LEVELS")) }\r\n',
    }
    assert.are.equal(50, bank:logged("listening").fields.connections)
    assert.are.equal(200, bank:request("POST /v1/call/account:ada/echo", "[[[1]]]").status)
    assert.are.equal("limit", bank:request("POST /v1/call/account:ada/echo", "[[[[1]]]]").code)
  end)

  it("may return its values instead", function()
    local empty <close> = server.start { config = "return { connections = 60 }" }
    assert.are.equal(60, empty:logged("listening").fields.connections)
  end)

  it("is refused with its name and the cause, and can do no harm", function()
    local folder <close> = files.scratch()
    for text, cause in pairs {
      ["\nworkers = = 2"] = "config.lua:2",
      ["wrokers = 2"] = "wrokers",
      ["workers = 0"] = "workers",
      ['limits = { step_time = "soon" }'] = "step_time",
      ["listen = function() end"] = "listen",
      ["return 5"] = "settings by name",
      ['os.execute("true")'] = "config.lua:1",
      ['io.open("config.lua")'] = "config.lua:1",
      ["while true do end"] = "too long",
      ['local text = "x" while true do text = text .. text end'] = "memory",
      [string.dump(function() end)] = "escape byte",
      ["\27[32mworkers = 2"] = "escape byte",
      ["\u{FEFF}\27[32mworkers = 2"] = "escape byte",
    } do
      local done = serve { "--config", folder:write("my config.lua", text) }
      assert_fails(2, cause, done)
      assert.matches("my config.lua", done.err, 1, true)
    end
    assert_fails(2, "none.lua", serve { "--config", folder.path .. "/none.lua" })
  end)

  it("in the docs is accepted", function()
    local documented <close> = server.start { config = files.read("docs/operating.md"):match("```lua config\n(.-)```") }
    assert.are.equal(200, documented:request("GET /healthz").status)
  end)
end)

describe("--watch #threads", function()
  it("deploys each save, also of a file that is required, and a broken save changes nothing", function()
    local app <close> = server.start { source = greeter '"one"', "--watch" }
    local count = 0
    local function greeting()
      count = count + 1
      return app:ask(("POST /v1/call/greeter:%d/greet"):format(count))
    end
    local function await(text) server.eventually(function() return greeting() == text end) end

    assert(os.rename(app.folder:write("app/.app.lua.swp", greeter '"two"'), app.options.path))
    await("two")
    app.folder:write("app/app.lua", greeter "end")
    assert.matches("app.lua:2", app:logged("not deployed; nothing has changed").fields.message, 1, true)
    assert.are.equal("two", greeting())
    app.folder:write("app/lib/words.lua", 'return { word = "three" }')
    app.folder:write("app/app.lua", 'local words = require "lib.words"\n' .. greeter "words.word")
    await("three")
    app.folder:write("app/lib/words.lua", 'return { word = "four" }')
    await("four")
  end)
end)

describe("upgrade on a server #threads", function()
  local function start_greeters(count, options)
    local app = server.start()
    local client = app:client()
    client:deploy { ["app.lua"] = greeter("1", options) }
    local connection <close> = app:connect()
    for i = 1, count do connection:send(("POST /v1/start/greeter:%04d"):format(i)) end
    for _ = 1, count do assert.are.equal(200, connection:read().status) end
    return app, client
  end

  local function live_on(app, version)
    for _, row in ipairs(app:ask("GET /v1/versions/greeter")) do
      if row.version == version then return row.live end
    end
  end

  it("goes a page at a time", function()
    local app <close>, client = start_greeters(5)
    client:deploy { ["app.lua"] = greeter "2" }
    local first = app:ask("POST /v1/upgrade/greeter?page=3")
    assert.are.same({ "/greeter:0001", "/greeter:0002", "/greeter:0003" }, first.moved)
    local second = app:ask("POST /v1/upgrade/greeter?page=3&after=" .. first.next)
    assert.are.same({ moved = { "/greeter:0004", "/greeter:0005" }, stayed = {} }, second)
    assert.matches("5 moved, 0 stayed", app:run { "upgrade", "greeter", "--to", "1" }.out, 1, true)
  end)

  it("that is automatic follows a deploy and a rollback, and is taken up again after a kill", function()
    local slow_hook = [[
      function greeter.when:upgraded()
        for _ = 1, 200000 do end
        self.state.times = (self.state.times or 0) + 1
      end
    ]]
    local app <close>, client = start_greeters(600, 'upgrade = "auto"')
    client:deploy { ["app.lua"] = greeter("2", 'upgrade = "auto"') .. slow_hook }
    app:restart()
    server.eventually(function() return live_on(app, 2) == 600 end)
    for _, id in ipairs { "0001", "0600" } do
      assert.are.same({ times = 1 }, app:ask("GET /v1/inspect/greeter:" .. id).state)
    end
    app:ask("POST /v1/rollback/greeter/1")
    server.eventually(function() return live_on(app, 1) == 600 end)
  end)
end)
