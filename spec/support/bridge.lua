-- Two real servers, of which the near one mounts the far one as /bridge:eu: `local pair <close> = bridge.pair()`.
local assert = require "luassert"
local server = require "spec.support.server"

local bridge = {}

bridge.PROGRAM = "spec/fixtures/bridged.lua"

---A server that comes back at the same address. That is on a loopback host which no other spec listens on, so
---that nothing takes its port while it is away.
---@param options? spec.ServerOptions
---@return spec.Server
function bridge.far(options)
  options = options or {}
  options.path, options.listen = bridge.PROGRAM, options.listen or "127.0.0.77:0"
  local far = server.start(options)
  options.listen = far.url:match("//(.*)")
  return far
end

---@param url string
---@param token string
---@param more? string Further options of the bridge.
---@return string line For a config file.
function bridge.setting(url, token, more)
  return ("bridges = { eu = { url = %q, token = %q, %s } }\n"):format(url, token, more or "")
end

---@param config string
---@return spec.Server
function bridge.near(config) return server.start { path = bridge.PROGRAM, config = config } end

---Waits until the state of /bridge:eu has this value in this field.
---@return table state
function bridge.once(client, field, value)
  return server.eventually(function()
    local state = client:inspect("/bridge:eu").state
    return state[field] == value and state or nil
  end)
end

---@return table error That the operation raises.
function bridge.raised(client, operation, ...)
  local ok, err = pcall(client[operation], client, ...)
  assert(not ok, operation .. " has raised nothing")
  return err
end

---Waits until an agent has this many notes.
---@return table notes
function bridge.notes(client, path, count)
  return server.eventually(function()
    local ok, all = pcall(client.query, client, path, "notes")
    return ok and #all >= count and all or nil
  end)
end

---Waits for a line of a server's log that has this text in it.
---@return table entry
function bridge.logged(node, text)
  return server.eventually(function()
    for _, entry in ipairs(node:log()) do
      if entry.text:find(text, 1, true) then return entry end
    end
  end)
end

local DRIVERS = 8

---Sets numbered messages going, both ways, from clients of the two sides.
function bridge.start_drivers(here, there)
  local back = bridge.once(here, "link", "up").counterpart
  for n = 1, DRIVERS do
    here:start("/driver:" .. n, "/bridge:eu/mirror:" .. n)
    there:start("/driver:" .. n, back .. "/mirror:" .. n)
  end
end

function bridge.await_traffic(here)
  local before = here:inspect("/bridge:eu").state.received
  server.eventually(function() return here:inspect("/bridge:eu").state.received > before or nil end)
end

---Stops them, and checks that each number has arrived once and in turn, and come back so.
---@param least integer Numbers that each must have sent.
function bridge.check_drivers(here, there, least)
  for own, other in pairs { [here] = there, [there] = here } do
    for n = 1, DRIVERS do
      own:send("/driver:" .. n, "stop")
      local result = own:result("/driver:" .. n, { timeout = "1m" })
      assert.is_true(result.sent > least, "there was no time to work")
      assert.are.same({ sent = result.sent, last = result.sent, wrong = 0 }, result)
      assert.are.same({ last = result.sent, wrong = 0 }, other:inspect("/mirror:" .. n).state)
    end
  end
end

---@class spec.Pair
---@field far spec.Server
---@field near spec.Server
---@field here table A client of the near side.
---@field there table One of the far side.
local Pair = {}
Pair.__index = Pair

function Pair:__close()
  local _ <close> = self.far
  local _ <close> = self.near
end

---`kill -9` of the far side, which the near one has noticed on return.
function Pair:cut()
  self.far.job:kill()
  bridge.once(self.here, "link", "down")
end

---@param stopped? boolean It has been stopped already.
function Pair:restart_near(stopped)
  if stopped then self.near:start() else self.near:restart() end
  self.here = self.near:client()
end

---@param options? { far: string?, near: string?, bridge: string?, token: table? } Configs, and the token to make.
---@return spec.Pair
function bridge.pair(options)
  options = options or {}
  local far = bridge.far { config = options.far }
  local pair = setmetatable({ far = far, there = far:client() }, Pair)
  local started, trouble = pcall(function()
    local token = options.token and pair.there:token(nil, nil, options.token).token or far.token
    pair.near = bridge.near(bridge.setting(far.url, token, options.bridge) .. (options.near or ""))
    pair.here = pair.near:client()
    bridge.once(pair.here, "link", "up")
  end)
  if started then return pair end
  local _ <close> = pair
  error(trouble, 0)
end

return bridge
