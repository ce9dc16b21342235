-- For `scripts/run examples/mend`, which stops at the stall and says why.
local stemma = require "stemma"

local main = stemma.process("main")

function main:run() return self:await(self:spawn("/order:1", { price = 30, city = "Oslo" })) end
