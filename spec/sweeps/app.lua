-- A little of everything, in which each step done twice or not at all shows in the result.
local stemma = require "stemma"

-- Another instance's step that ran out of memory was undone, and may be asked for again.
local function insist(self, ...)
  while true do
    local ok, value = pcall(self.call, self, ...)
    if ok or value.code ~= "limit" then return ok and value or value.code end
  end
end

local account = stemma.process("account", { on_demand = true })
function account:init() self.state = { balance = 0, lines = stemma.list() } end
function account.on:add(amount)
  self.state.balance = self.state.balance + amount
  table.insert(self.state.lines, { amount = amount, note = ("%d"):format(amount):rep(30) })
  if self.state.balance < 0 then error { code = "overdrawn" } end
  return self.state.balance
end
function account.query:books() return { self.state.balance, #self.state.lines } end

local parcel = stemma.process("parcel")
function parcel:run(words)
  self:report { words = #words }
  self:sleep(#words)
  table.sort(words, function(a, b) return a > b end)
  local text = stemma.json.decode(stemma.json.encode { text = table.concat(words, " ") }).text
  self:send("/queue:labels", "label", text, { headers = { n = #words } })
  self:emit("packed", #words)
  return coroutine.wrap(function() coroutine.yield((text:gsub("%a+", string.upper))) end)()
end

local saga = stemma.process("saga")
function saga:run()
  self:undo(function() insist(self, "/account:ada", "add", -100) end)
  insist(self, "/account:ada", "add", 100)
  self:sleep(1)
  error { code = "regret" }
end

local square = stemma.process("square")
function square:run(n) return n * n end

local clerk = stemma.process("clerk")
function clerk:run(has_database)
  local peer = self:converse("/account:ada")
  local squares = self:map({ 2, 3 }, function(n) return self:spawn("square", n) end, 1)
  local _, first = self:any { self:spawn("square", 4) }
  self:hangup(peer)
  local rate = self:shield(function() return self:http({ url = "https://rates.example/", query = { a = 1 } }).json end)
  local ring = { { { stemma.time.format(stemma.time.add("2031-01-31", { months = 1 })) } } }
  ring.next, self.state.ring = ring, ring
  self:clear(self:every({ cron = "@daily", zone = "Europe/Paris" }, "never", ring[1]))
  self:log("info", "rated", { rate = rate, id = self:uuid() })
  self:count("rated")
  if has_database then
    assert(1 == self:transact(function(tx)
      tx:exec("db", "create table if not exists rates (rate)")
      tx:exec("db", "insert into rates values ($1)", rate)
      self.state.rates = tx:query("db", "select count(*) as n from rates")
      return self.state.rates[1].n
    end))
  end
  return { squares, first, rate, self.state.ring.next[1][1][1], load("return 1 + 1")() }
end

local order = stemma.process("order")
function order:init() self.state = { labels = {}, packed = 0, ticks = 0 } end
function order:run(has_database)
  self:subscribe("/queue:labels", { selector = "n > 0" })
  self:after(1, "tick")
  local clerk_done = self:spawn("clerk", has_database)
  local parcels = self:all {
    self:spawn("parcel", { "jam", "tea" }), self:spawn("parcel", { "a", "c", "b" }, { place = "anywhere" }),
  }
  local regret = self:settle({ self:spawn("saga") })[1].error.code
  local refusal = insist(self, "/account:ada", "add", -1000)
  local state = self.state
  self:wait(function() return state.paid and #state.labels == 2 and state.packed == 5 and state.ticks == 1 end)
  local labels = {}
  for _, label in pairs(state.labels) do labels[#labels + 1] = label end
  table.sort(labels)
  return { parcels, labels, regret, refusal, state.paid, self:await(clerk_done) }
end
function order.on:tick() self.state.ticks = self.state.ticks + 1 end
function order.on:pay(amount) self.state.paid = (self.state.paid or 0) + amount end
function order.on:label(text) table.insert(self.state.labels, text) end
function order.when:event(event) self.state.packed = self.state.packed + event.payload end
