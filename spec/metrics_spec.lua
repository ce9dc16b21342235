-- /metrics, and the operations that mostly the portal uses: statistics, whoami, source, and list by text.
local files = require "spec.support.files"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local stemma = require "stemma"
local testing = require "stemma.testing"

local SOURCE = [[
local stemma = require "stemma"
local scale = stemma.process("scale", { on_demand = true })
function scale.on:report(values) self:report(values) end
function scale.on:count(names) for _, name in ipairs(names) do self:count(name, 2) end end
function scale.on:count_bytes() self:count("\xff") self:count("a\0b") end
function scale.on:doze() self:sleep("30ms") end
function scale.on:refuse() error { code = "no" } end
stemma.process("bug").run = function() error("on purpose") end
for i = 1, 120 do stemma.process("p" .. i) end
]]

describe("a server's measurements", function()
  local shop, client
  before_each(function()
    shop = server.start { source = SOURCE }
    client = shop:client()
  end)
  after_each(function()
    client:close()
    local _ <close> = shop
  end)

  -- The samples by series, once this one has this value: the roll-up may lag.
  local function scrape_until(series, value)
    return server.eventually(function()
      local samples, text = {}, shop:request("GET /metrics").body
      for name, number in text:gmatch("\n(stemma_[^\n]*) (%S+)") do
        assert.is_nil(samples[name], name)
        samples[name] = tonumber(number)
      end
      return samples[series] == value and samples
    end)
  end

  local function count_series(samples, family)
    local count, sum = 0, 0
    for name, value in pairs(samples) do
      if name:match("^[%w_]+") == family then count, sum = count + 1, sum + value end
    end
    return count, sum
  end

  it("show each queue's depth, age, totals and dead letters, under a bounded number of labels", function()
    client:start("/queue:a", { max_attempts = 1 })
    client:start('/topic:z"/queue:audit')
    for i = 1, 4 do client:send("/queue:a", "job", i) end
    local taken = client:take("/queue:a", { max = 3 })
    client:ack(taken[1].receipt)
    client:nack(taken[2].receipt)
    local samples = scrape_until('stemma_queue_depth{path="/queue:dead"}', 1)
    for name, value in pairs { depth = 2, unfinished = 1, received_total = 4, finished_total = 1, dead_total = 1 } do
      assert.are.equal(value, samples[('stemma_queue_%s{path="/queue:a"}'):format(name)], name)
    end
    assert.is_true(samples['stemma_queue_oldest_seconds{path="/queue:a"}'] > 0)
    assert.are.equal(0, samples['stemma_queue_consumers{path="/topic:z\\"/queue:audit"}'])
    assert.matches("\n/queue:a +2 +0 +4 +1 +1 +%d+s\n", shop:run({ "queues" }).out)

    for i = 1, 600 do client:send("/queue:b" .. i, "job") end
    samples = scrape_until('stemma_queue_depth{path="/queue:dead"}', 1)
    assert.are.same({ 102, 603 }, { count_series(samples, "stemma_queue_depth") })
    assert.are.equal("/queue:dead", client:queues("/", { after = "/queue:b99", limit = 1 })[1].path)
  end)

  it("count instances, faults, reports and counts", function()
    client:call("/scale:a", "report", { kg = 1.5, stage = "packing" })
    client:call("/scale:b", "report", { kg = 4 })
    client:call("/scale:b", "count", { "sold", "sold" })
    client:send("/scale:a", "refuse")
    client:start("/bug")
    scrape_until('stemma_instances{status="stalled"}', 1)
    scrape_until("stemma_stalls_total", 1)
    scrape_until("stemma_faults_total", 1)
    scrape_until('stemma_counted{name="sold"}', 4)
    local samples = scrape_until('stemma_reported{name="kg",statistic="sum"}', 5.5)
    assert.are.equal(1.5, samples['stemma_reported{name="kg",statistic="min"}'])
    assert.are.equal(4, (count_series(samples, "stemma_reported")))
    assert.are.equal(2, samples['stemma_process_instances{process="scale"}'])
    assert.are.equal(0, samples['stemma_instances{status="suspended"}'])
  end)

  it("time each operation, and count its errors", function()
    for _ = 1, 3 do client:call("/scale", "doze") end
    assert.has_error(function() client:query("/scale", "nothing") end)
    local samples = scrape_until('stemma_operation_seconds_count{operation="call"}', 3)
    assert.are.equal(0, samples['stemma_operation_seconds_bucket{operation="call",le="0.025"}'])
    assert.are.equal(3, samples['stemma_operation_seconds_bucket{operation="call",le="30"}'])
    assert.is_true(samples['stemma_operation_seconds_sum{operation="call"}'] > 0.075)
    assert.are.equal(0, samples['stemma_operation_errors_total{operation="call"}'])
    assert.are.equal(1, samples['stemma_operation_errors_total{operation="query"}'])
  end)

  it("give recent rates and latencies, of messages alone #slow", function()
    local point = server.eventually(function()
      client:call("/scale", "doze")
      local latest = table.remove(client:statistics().recent)
      return latest and latest.p50 and shop:run { "statistics" }.out:find("\nlatency +p50 %d") and latest
    end)
    assert.is_true(point.requests > 0 and point.requests < 1 / 0.025 and point.steps > 0)
    assert.is_true(point.p50 > 0.025 and point.p99 >= point.p50)
  end)

  it("have a bounded number of labels, and are clean under promtool whatever the names #threads", function()
    local names = { '"quoted" back\\slash\nline é', "" }
    for i = 1, 300 do names[#names + 1] = "name " .. i end
    client:call("/scale", "count", names)
    client:call("/scale", "count_bytes")
    client:call("/scale", "report", { [names[1]] = 1e308 })
    client:call("/scale:b", "report", { [names[1]] = 1e308 })
    for i = 1, 120 do client:start("/p" .. i) end
    scrape_until('stemma_counted{name="\\"quoted\\" back\\\\slash\\nline é"}', 2)
    local samples = scrape_until('stemma_instances{status="running"}', 122)
    assert.are.equal(100, (count_series(samples, "stemma_counted")))
    assert.are.same({ 101, 122 }, { count_series(samples, "stemma_process_instances") })

    local response = shop:request("GET /metrics")
    assert.matches("^text/plain; version=0.0.4", response.headers["content-type"])
    local done = shell.run { "sh", "-c", 'promtool check metrics <"$0"', shop.folder:write("metrics", response.body) }
    assert.are.same({ status = 0, out = "", err = "" }, done)
  end)

  it("are for any token to the whole server, and no other", function()
    local reader, narrow = client:token { role = "read" }, client:token { role = "admin", path = "/scale:a" }
    for _, url in ipairs { "/metrics", "/v1/statistics", "/v1/source/scale" } do
      assert.are.equal(401, shop:request("GET " .. url, nil, { Authorization = false }).status)
      assert.are.equal(403, shop:request("GET " .. url, nil, { Authorization = "Bearer " .. narrow.token }).status)
      assert.are.equal(200, shop:request("GET " .. url, nil, { Authorization = "Bearer " .. reader.token }).status)
    end
    assert.are.same({ role = "read", path = "/" }, shop:client(reader.token):whoami())
    assert.are.equal("admin on /scale:a\n", shop:run { "whoami", env = { "STEMMA_TOKEN=" .. narrow.token } }.out)
  end)
end)

describe("source", function()
  it("gives each version's files as they were deployed, and prints them safely", function()
    local first = { ["a.lua"] = 'require "b"\r\n\trequire("stemma").process("a")', ["b.lua"] = "-- \27[2J\n" }
    local shop <close> = server.start()
    local client <close> = shop:client()
    client:deploy(first)
    client:deploy { ["a.lua"] = files.edit(first["a.lua"], 'require "b"', "") }
    assert.are.same({ entry = "a.lua", files = first }, client:source("a", 1))
    assert.is_nil(client:source("a").files["b.lua"])
    assert.are.equal("not_found", select(2, pcall(client.source, client, "a", 3)).code)
    local printed = shop:run { "source", "a", "1" }.out
    assert.matches('^%-%- a.lua\nrequire "b"\n\trequire[^\n]+\n\n%-%- b.lua\n[^\27]+2J\n$', printed)
  end)
end)

describe("list with `contains`", function()
  it("finds a text in paths and in escaped ids, in either case, page by page", function()
    local node <close> = testing.new()
    node:deploy { ["a.lua"] = [[local a = require("stemma").process("a")
      function a:init(count) for id = 1, count or 0 do self:spawn("a:" .. id) end end]] }
    node:start("/a", 20000)
    local odd = node:start("/" .. stemma.path("a", "Ada L/1\0"))
    local function found(options)
      local paths = {}
      for i, row in ipairs(node:list(options)) do paths[i] = row.path end
      return paths
    end
    assert.are.same({ "/a/a:19999", "/a/a:9999" }, found { contains = "9999" })
    assert.are.same({ "/a/a:19999" }, found { contains = "9999", limit = 1 })
    assert.are.same({ "/a/a:9999" }, found { contains = "9999", after = "/a/a:19999" })
    for _, text in ipairs { "ada l/", "a:ADA%20L", "\0" } do assert.are.same({ odd }, found { contains = text }) end
    assert.are.same({}, found { contains = "ada", path = "/a" })
  end)
end)
