-- A note goes from account to account along its route, each hop in a way of its own. An account lists all
-- that reaches it, so a step that is lost, repeated or overtaken shows there.
local stemma = require "stemma"

local account = stemma.process("account", { on_demand = true, upgrade = "auto" })

local function tell_web(method)
  return function(self, to, note)
    local url = ("http://web.invalid/%d/%d"):format(#self.state.entries, note.cause)
    pcall(self.http, self, { method = method, url = url, retry = { attempts = 3, backoff = 0.1 } })
    self:send(to, "post", note)
  end
end

local WAYS = {
  put = tell_web("PUT"),
  post = tell_web("POST"),
  call = function(self, to, note) self:call(to, "post", note) end,
  send = function(self, to, note) self:send(to, "post", note) end,
  timer = function(self, to, note) self:after(math.random(), "forward", { to = to, note = note }) end,
  courier = function(self, to, note)
    self:await(self:spawn("courier", { to = to, note = note }, { place = "anywhere" }))
  end,
  root = function(self, to, note) self:spawn(("/courier:%s-%s"):format(note.id, self.id), { to = to, note = note }) end,
  queue = function(self, to, note) self:send("/queue:work", "forward", { to = to, note = note }) end,
  topic = function(self, to, note) self:send("/topic:news", "forward", { to = to, note = note }) end,
  crier = function(self, to, note) self:send("/topic:square", "hear", { to = to, note = note }) end,
  mover = function(self, to, note) self:send("/queue:tray", "forward", { to = to, note = note }) end,
}

local function forward(self, job) self:send(job.to, "post", job.note) end

function account:init() self.state.entries = stemma.list() end

function account.on:post(note)
  local entries, hop = self.state.entries, table.remove(note.route, 1)
  local entry = { id = note.id, way = note.way, from = note.from, cause = note.cause, mark = math.random(1 << 30) }
  table.insert(entries, entry)
  self:count("entries")
  self:log("info", "entered", { place = #entries, mark = entry.mark })
  if hop then
    note.way, note.from, note.cause = hop.way, self.path, entry.mark
    WAYS[hop.way](self, hop.to, note)
  end
  return { place = #entries, mark = entry.mark }
end

function account.on:spoil(note)
  table.insert(self.state.entries, { id = note.id })
  self:send(self.path, "post", note)
  error { code = "spoilt" }
end

account.on.forward = forward

function account.query:last()
  local entries = self.state.entries
  return { place = #entries, mark = entries[1] and entries[#entries].mark }
end

local courier = stemma.process("courier", { keep = 2 })
function courier:run(job)
  self:sleep(math.random(0, 2) / 10)
  self:call(job.to, "post", job.note)
end

local clerk = stemma.process("clerk")
function clerk:run(queue)
  self:subscribe(queue)
  self:wait(function() return false end)
end
clerk.on.forward = forward
function clerk.on:hear(job)
  if self.id == "square" .. job.note.id % 3 then forward(self, job) end
end
