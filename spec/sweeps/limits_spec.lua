local files = require "spec.support.files"
local limits = require "spec.sweeps.limits"
local program = require "spec.support.program"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local stomp = require "spec.support.stomp"

local CAPS = { "prlimit", "--data=" .. (1536 << 20), "--cpu=30" }

local TRY = [[
  local case = require("spec.sweeps.limits")[%q]
  local node <close> = require("stemma.testing").new { limits = case.limits }
  node:deploy { ["echo.lua"] = [=[
    require("stemma").process("echo", { on_demand = true }).on.echo = function() return 1 end]=] }
  for _, size in ipairs { case.within, case.far } do
    local ok, err = pcall(case.try, node, math.tointeger(size))
    print(ok and "taken" or err.code or err)
    if not ok and size == case.within then print(err) end
  end
  print(node:call("/echo:afterwards", "echo"))
]]

describe("a limit, in 1.5 GiB and 30 s of CPU time #slow", function()
  for name, case in pairs(limits) do
    it("on " .. name .. " takes what is just within it, and bears what is far above", function()
      local done = shell.run { CAPS[1], CAPS[2], CAPS[3], "lua5.4", "-e", TRY:format(name) }
      assert.are.equal(("taken\n%s\n1\n"):format(case.code or "taken"), done.out .. done.err)
    end)
  end

  it("is tried here if it is a setting", function()
    local tried, count = {}, 0
    for name in pairs(limits) do tried[name:match("[%w_]+")] = true end
    for name in program.run { "check", "--help" }.out:gmatch("\n  ([%w_]+)=") do
      assert.is_true(tried[name], name)
      count = count + 1
    end
    assert.is_true(count >= 8)
  end)

  for what, frame in pairs {
    subscriptions = function(n) return "SUBSCRIBE", { id = n, destination = "/queue/q" } end,
    ["temporary queues"] = function(n)
      return "SEND", { destination = "/queue/q", ["reply-to"] = "/temp-queue/" .. n }
    end,
    transactions = function(n) return "BEGIN", { transaction = n } end,
  } do
    it("on a STOMP connection's " .. what .. " is 1,000", function()
      local broker <close> = stomp.serve { under = CAPS }
      local session <close> = stomp.connect(broker)
      for n = 1, 999 do session:send(frame(n)) end
      session:ask(frame(1000))
      session:send(frame(1001))
      assert.are.equal("limit", (session:failure()))
    end)
  end
end)

describe("every argument of every operation", function()
  it("is taken or refused as the client's fault, whatever its text", function()
    local folder <close> = files.scratch() -- For `backup`, which takes any name.
    local node <close> = server.start {
      under = { "env", "-C", folder.path },
      source = 'require("stemma").process("x").run = function() end',
    }
    local connection <close>, tried = node:connect(), 0
    connection:request("POST /v1/start/x?wait")
    local texts = {
      "%20", "-1", "0", "1e999", "nan", ("9"):rep(30), "%00", "%ff%0a", "..", "%5b", "%7b%7d", ("x"):rep(20000),
      ("x%2f"):rep(5000), ("%5b"):rep(5000),
    }
    for url, methods in pairs(node:ask("GET /v1/openapi.json").paths) do
      for _, parameter in ipairs(url:find("^/v1/") and (methods.get or methods.post).parameters or {}) do
        for _, text in ipairs(parameter["in"] ~= "header" and texts or {}) do
          local line = "POST " .. url:gsub("{(.-)}", function(name)
            return name == parameter.name and text or name == "version" and "1" or "x"
          end)
          if parameter["in"] == "query" then line = line .. "?" .. parameter.name .. "=" .. text end
          local response = connection:request(line)
          local is_fair = response.code == "timeout" or response.code and response.status < 500
            or response.body:find("cannot write a backup")
          assert(response.status == 200 or is_fair and #response.body < 4096, line:sub(1, 80) .. response.body)
          tried = tried + 1
        end
      end
    end
    assert.is_true(tried > 1000)
  end)
end)
