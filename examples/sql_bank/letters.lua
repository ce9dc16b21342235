-- Writes the letters that the bank puts on a queue, where they wait while no writer runs.
local stemma = require "stemma"

local letters = stemma.process("letters")

function letters:init() self.state.written = stemma.list() end

function letters:run()
  self:subscribe("/queue:letters")
  self:wait(function() return false end)
end

function letters.on:confirm(move)
  table.insert(self.state.written, ("Dear %s, you have sent %d to %s."):format(move.from, move.amount, move.to))
end

-- Asked through the queue, it is answered after the letters that were there.
function letters.on:written() return self.state.written end
