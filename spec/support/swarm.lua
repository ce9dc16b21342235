-- Clients that deposit into the accounts of spec/fixtures/ledger.lua through any of some servers, retry with the
-- same key until they are answered, and keep a history, which `check` holds against the accounts.
local json = require("stemma").json
local socket = require "socket"

local swarm = {}

local PATIENCE = 1.5 -- Seconds, after which a client tries another server.

---@class spec.Swarm
---@field servers spec.Server[]
---@field accounts integer
---@field clients table[]
---@field acknowledged table<string, { account: integer, position: integer }>
---@field highest integer[] The last position that a client has been told of, by account.
---@field answered number[] When each account last answered.
---@field longest number The longest that any account has been silent, since this was last reset.
---@field total integer
local Swarm = {}
Swarm.__index = Swarm

local function receive(connection, pattern, deadline)
  local text, trouble, partial = nil, "timeout", nil
  while trouble == "timeout" and socket.gettime() < deadline do
    coroutine.yield(connection)
    text, trouble, partial = connection:receive(pattern, partial)
  end
  return text
end

-- Gives nothing unless the server has answered in time.
local function request(server, line, key, body)
  local connection = socket.tcp()
  local _ <close> = setmetatable({}, { __close = function() connection:close() end })
  local deadline = socket.gettime() + PATIENCE
  connection:settimeout(0.2)
  if not connection:connect(server.url:match("//(.*):(%d+)")) then return nil end
  connection:send(("%s HTTP/1.1\r\nHost: node\r\nAuthorization: Bearer %s\r\n"
    .. "Connection: close\r\n%sContent-Length: %d\r\n\r\n%s")
    :format(line, server.token, key and "Idempotency-Key: " .. key .. "\r\n" or "", #body, body))
  connection:settimeout(0)
  local status, answer = (receive(connection, "*a", deadline) or ""):match("^HTTP/1.1 (%d+).-\r\n\r\n(.+)")
  assert(not status or status == "200" or status == "503" or status == "504", answer)
  return status == "200" and json.decode(answer) or nil
end

-- What it learns must include all that anyone had learned before it asked.
local function ask(self, account, line, key, body)
  local least = self.highest[account] + (key and 1 or 0)
  local position
  repeat
    position = request(self.servers[math.random(#self.servers)], line, key, body)
    if not position then coroutine.yield() end
  until position
  assert(position >= least, ("%s gave %d after %d was known"):format(line, position, least))
  self.highest[account] = math.max(self.highest[account], position)
  self.answered[account] = socket.gettime()
  return position
end

local function act(self, name, account)
  for number = 1, math.maxinteger do
    if self.resting then return end
    local entry = name .. "." .. number
    local position = ask(self, account, "POST /v1/call/account:" .. account .. "/deposit", entry, json.encode(entry))
    self.acknowledged[entry], self.total = { account = account, position = position }, self.total + 1
    ask(self, account, "GET /v1/query/account:" .. account .. "/count", nil, "")
  end
end

---Lets the clients work until the function gives true, which must be within a minute.
---@param is_over fun(): boolean?
function Swarm:run_until(is_over)
  local deadline = socket.gettime() + 60
  while not is_over() do
    assert(socket.gettime() < deadline, "the cluster has stopped answering")
    local waiting = {}
    for _, client in ipairs(self.clients) do
      if coroutine.status(client) ~= "dead" then waiting[#waiting + 1] = select(2, assert(coroutine.resume(client))) end
    end
    socket.select(waiting, nil, 0.02)
    for _, time in ipairs(self.answered) do self.longest = math.max(self.longest, socket.gettime() - time) end
  end
end

---@param seconds number
function Swarm:run_for(seconds)
  local deadline = socket.gettime() + seconds
  self:run_until(function() return socket.gettime() > deadline end)
end

---Until every account has taken some more deposits.
function Swarm:run_until_served()
  local before = table.move(self.highest, 1, self.accounts, 1, {})
  self:run_until(function()
    for account, position in ipairs(before) do
      if self.highest[account] < position + 6 then return false end
    end
    return true
  end)
end

---Lets the last requests end, and raises unless each account and each copy has just what was acknowledged, in
---the places that clients were told.
---@param client table A `stemma.client`.
function Swarm:check(client)
  self.resting = true
  self:run_until(function()
    for _, each in ipairs(self.clients) do
      if coroutine.status(each) ~= "dead" then return false end
    end
    return true
  end)
  local found = 0
  for account = 1, self.accounts do
    local path = "/account:" .. account
    local entries = client:query(path, "entries")
    for position, entry in ipairs(entries) do
      local told = assert(self.acknowledged[entry], entry .. " was never acknowledged")
      assert(told.account == account and told.position == position, entry .. " is not where its client was told")
    end
    for i, copy in ipairs(client:call(path, "copies")) do
      assert(table.concat(copy, " ") == table.concat(entries, " "), ("copy %d of %s differs"):format(i, path))
    end
    found = found + #entries
  end
  assert(found == self.total, ("%d were acknowledged, and %d are there"):format(self.total, found))
end

---Two clients for each account.
---@param servers spec.Server[]
---@param accounts integer
---@return spec.Swarm
function swarm.new(servers, accounts)
  local self = setmetatable({
    servers = servers, accounts = accounts, clients = {}, acknowledged = {}, highest = {}, answered = {},
    longest = 0, total = 0,
  }, Swarm)
  for account = 1, accounts do self.highest[account], self.answered[account] = 0, socket.gettime() end
  for number = 1, 2 * accounts do
    self.clients[number] = coroutine.create(function() act(self, "c" .. number, number % accounts + 1) end)
  end
  return self
end

return swarm
