-- Prices go out on a topic. A desk hears those that it asks for while it is open, and the audit misses none.
local stemma = require "stemma"

local TOPIC, AUDIT = "/topic:prices", "/topic:prices/queue:audit"

local desk = stemma.process("desk")

---@param input { path: string, selector: string?, open: string }
function desk:run(input)
  self.state.heard = stemma.list()
  self:subscribe(input.path, { selector = input.selector })
  self:sleep(input.open)
  return self.state.heard
end

function desk.on:price(price) table.insert(self.state.heard, price.item) end

local main = stemma.process("main")

function main:publish(item, region, cents)
  self:send(TOPIC, "price", { item = item, cents = cents }, { headers = { region = region, cents = cents } })
end

function main:run()
  self:spawn(AUDIT, { selector = "cents >= 1000" })
  self:publish("saffron", "EU", 4200)

  local europe = self:spawn("desk", { path = TOPIC, selector = "region = 'EU'", open = "200ms" })
  self:sleep("100ms")
  self:publish("tea", "EU", 350)
  self:publish("coffee", "US", 1200)

  local heard = self:await(europe)
  return { europe = heard, audit = self:await(self:spawn("desk", { path = AUDIT, open = "100ms" })) }
end
