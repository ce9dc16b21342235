-- Carries a parcel to the customer. Change CARRIER while parcels are on their way: they keep this version.
local stemma = require "stemma"

local CARRIER = "van"
local STOPS = { "the depot", "the hub", "the last mile", "the door" }

local ship = stemma.process("ship")

function ship:run()
  for _, stop in ipairs(STOPS) do
    self:sleep("1500ms")
    self:log("info", ("by %s, at %s"):format(CARRIER, stop))
  end
  return { carrier = CARRIER }
end
