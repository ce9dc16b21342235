-- Runners pass batons about, and number all that they send each other. A number out of turn is logged.
local stemma = require "stemma"

local runner = stemma.process("runner", { on_demand = true })

function runner:init() self.state = { sent = {}, heard = {}, finished = 0 } end

function runner.when:missing(segment) self:spawn(segment, nil, { place = "anywhere" }) end

local function tell(self, to, baton)
  self.state.sent[to] = (self.state.sent[to] or 0) + 1
  self:send(to, "take", { number = self.state.sent[to], baton = baton })
end

function runner.on:take(letter)
  local heard, baton = self.state.heard, letter.baton
  if self.sender then
    local due = (heard[self.sender] or 0) + 1
    if letter.number ~= due then
      self:log("error", ("%d has come from %s in place of %d"):format(letter.number, self.sender, due))
    end
    heard[self.sender] = letter.number
  end
  if not baton then return end
  baton.legs = baton.legs - 1
  if baton.legs == 0 then
    self.state.finished = self.state.finished + 1
    return
  end
  local next_one = math.random(#baton.team)
  for i, mate in ipairs(baton.team) do
    if i == next_one or math.random(2) == 1 then tell(self, mate, i == next_one and baton or nil) end
  end
end
