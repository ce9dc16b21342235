local stemma = require "stemma"

local turnstile = stemma.process("turnstile", { on_demand = true })

function turnstile:init() self.state.passed = 0 end

function turnstile.on:pass(people)
  self.state.passed = self.state.passed + people
  if self.state.passed > 5 then error { code = "crowded", message = "five at most" } end
  return self.state.passed
end
