-- A process that has its slow work done outside, by any number of workers, in any language.
local stemma = require "stemma"

local report = stemma.process("report")

function report:run(texts)
  -- The calls wait in the queue until a worker is there, and survive a restart of either side.
  local counts = self:map(texts, function(text) return self:request("/queue:words", "count", { text = text }) end, 10)
  local total = 0
  for _, count in ipairs(counts) do total = total + count.words end
  return { words = total }
end
