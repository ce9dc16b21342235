-- Charges a card, then books a parcel. If the booking fails, the charge is refunded.
--   STEMMA_SECRET_PAY_KEY=... stemma run examples/checkout checkout \
--     '{"pay": "https://pay.example", "ship": "https://ship.example", "amount": 500, "address": "1 Main Street"}'
local stemma = require "stemma"

local checkout = stemma.process("checkout")

local signed = { Authorization = stemma.secret("PAY_KEY", "Bearer %s") }

function checkout:run(order)
  -- Both services know a repeated request by its Idempotency-Key, so both calls may be retried.
  local charge = self:http {
    method = "POST", url = order.pay .. "/charges", headers = signed, json = { amount = order.amount },
    idempotent = true,
    undo = function(response)
      self:http { method = "DELETE", url = order.pay .. "/charges/" .. response.json.id, headers = signed }
    end,
  }
  local parcel = self:http {
    method = "POST", url = order.ship .. "/parcels", json = { address = order.address }, idempotent = true,
  }
  return { charge = charge.json.id, parcel = parcel.json.id }
end
