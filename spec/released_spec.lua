-- Every release must open the stores of those before it, and finish what they had begun.
local files = require "spec.support.files"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local stemma = require "stemma"
local testing = require "stemma.testing"

local FOLDER = "spec/fixtures/released"
local same = assert.are.same

local function unpack_into(folder, archive)
  same(0, shell.run { "tar", "-xf", FOLDER .. "/" .. archive, "-C", folder.path }.status)
  return stemma.json.decode(files.read(folder.path .. "/notes.json"))
end

local function payloads(letters)
  local all = {}
  for i, letter in ipairs(letters) do all[i] = letter.payload end
  return all
end

local function error_code(node, operation, ...) return select(2, pcall(node[operation], node, ...)).code end

local function check_records(node)
  same(81, node:result("/square:completed"))
  for id, code in pairs { failed = "negative", cancel = "cancelled", terminate = "terminated" } do
    same(code, error_code(node, "result", "/square:" .. id))
  end
  same("lost", error_code(node, "result", "/fan:lost"))
  for status, path in pairs { stalled = "/broken", suspended = "/order:suspended", ending = "/saga:ending" } do
    same(status, node:inspect(path).status)
    same(path, node:list({ status = status })[1].path)
  end
  same({ sum = 21, min = 1, max = 6, count = 6 }, node:summary("/fan:anywhere").values.size)
  assert.is_true(#node:history("/counter") >= 100)
end

local function check_keys_and_state(node)
  same(310, node:call("/counter", "add", 10, { idempotency_key = "ten" }))
  same("refused", error_code(node, "call", "/counter", "add", 11, { idempotency_key = "ten" }))
  same({ true, true, 4000, math.mininteger, 0.5, "[]" }, node:query("/counter", "shape"))
  node:call("/counter", "stop")
  same({ "/counter", "completed", 310 }, node:result("/talker"))
  node:call("/book:faults", "open")
  same("closed", node:faults("/book:faults")[1].error.code)
  node:redeliver("/book:faults")
  same({ "kept" }, node:query("/book:faults", "lines"))
end

local function check_queues(node, notes)
  node:ack(notes.receipt, "resized")
  same("resized", node:result("/caller:queue"))
  same(5000, node:inspect("/queue:backlog").state.properties.max_messages)
  same({ 2, 4 }, payloads(node:peek("/queue:backlog", { selector = "NOT odd", max = 2 })))
  local taken = 0
  for _ = 1, 11 do
    for _, letter in ipairs(node:take("/queue:backlog", { max = 100, lease = "1w" })) do
      taken = taken + 1
      same(taken, letter.payload)
    end
  end
  same(1100, taken)
  for region, price in pairs { EU = 9, US = 11 } do
    node:send("/topic:prices", "price", price, { headers = { region = region } })
  end
  same({ 5, 9 }, payloads(node:peek("/topic:prices/queue:audit")))
  same({ origin = "/queue:brief", reason = "expired" }, node:peek("/queue:dead")[1].headers)
  same({ "order-42" }, node:recover())
  same({}, node:peek("/queue:out"))
  node:commit { xid = "order-42" }
  same({ "prepared" }, payloads(node:peek("/queue:out")))
  same({ {}, { 20 } }, { node:peek("/queue:prepared"), payloads(node:peek("/queue:open")) })
end

local function check_journals(node)
  for _, path in ipairs { "/everything", "/order:first", "/order:second" } do node:send(path, "open") end
  same({
    drawn = node:query("/book:drawn", "lines")[1],
    call = 1, query = 1, refusal = 7, timeout = "timeout", waited = false, http = "charge 1", sql = 42,
    all = { 4, 9 }, any = { 2, 25 }, map = { 36, 49 },
    settled = { "cancelled", "terminated", "negative" },
    keys = { 2, "a", "b", true },
  }, node:result("/everything"))
  same({ { 1, 2.5, "\255\0", { deep = { true, false } }, {} } }, node:query("/book:calls", "lines"))
  same({ item = "tea", price = 9, edition = "first" }, node:result("/order:first"))
  same({ item = "jam", price = 9, edition = "second" }, node:result("/order:second"))
  node:resume("/order:suspended")
  same({ item = "cocoa", price = 25, edition = "first" }, node:result("/order:suspended"))
  node:deploy { ["app.lua"] = files.edit(node:source("broken", 1).files["app.lua"], '"first"', '"mended"') }
  same({ "/broken" }, node:upgrade("broken").moved)
  same(10, node:result("/broken"))
  node:cancel("/saga:waiting")
end

local function check_timers(node)
  node:advance("1d")
  same({ once = 1, hourly = 24, daily = 1 }, node:inspect("/clock").state)
  same({ "rang 1" }, node:query("/book:events", "lines"))
  same(5, node:result("/rounds"))
  same({ 1, 4, 9, 16, 25, 36 }, node:result("/fan:anywhere"))
  same(6, node:summary("/fan:anywhere").counts.squared)
  same("written", node:result("/caller:book"))
  same({ "first", "second" }, node:query("/book:slow", "lines"))
  same("up again", node:result("/fetcher"))
  same({ 1, 2, 3 }, node:result("/consumer"))
  for _, name in ipairs { "waiting", "ending" } do
    same("cancelled", node:inspect("/saga:" .. name).status)
    same({ "done", "undone", "undone first" }, node:query("/book:" .. name, "lines"))
  end
  same({}, node:list("/", { status = "stalled" }))
  same({}, node:faults())
end

for _, archive in ipairs(files.list(FOLDER, ".tar.xz")) do
  describe("the store of release " .. archive:sub(1, -8), function()
    for name, settings in pairs {
      ["on one worker"] = { workers = 1 },
      ["on three, replaying every step"] = { workers = 3, verify_replay = true },
    } do
      it("is finished with the right results " .. name, function()
        local folder <close> = files.scratch()
        local notes = unpack_into(folder, archive)
        settings.data, settings.now = folder.path .. "/data", notes.now
        settings.databases = { db = "sqlite:" .. folder.path .. "/user.db" }
        local node <close> = testing.new(settings)
        node:answer_http(function() return { body = "up again" } end)
        check_records(node)
        check_keys_and_state(node)
        node:restart()
        check_queues(node, notes)
        check_journals(node)
        check_timers(node)
      end)
    end

    it("keeps its tokens", function()
      local folder <close> = files.scratch()
      local notes = unpack_into(folder, archive)
      do -- So that the server has no call to make to the network.
        local node <close> = testing.new { data = folder.path .. "/data", now = notes.now }
        node:terminate("/fetcher")
      end
      local old <close> = server.start { data = folder.path .. "/data" }
      local function status(token, path)
        return old:request("GET /v1/inspect" .. path, nil, { Authorization = "Bearer " .. token }).status
      end
      same(200, status(notes.token, "/counter"))
      same(403, status(notes.token, "/clock"))
      same(401, status(notes.revoked, "/counter"))
    end)
  end)
end
