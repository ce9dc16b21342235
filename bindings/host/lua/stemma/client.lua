-- The operations of a running server.
local native = require "stemma.native"

local client = {}

---Gives a client, which connects when it is first used, and again after the connection is lost.
---@param url? string By default `STEMMA_URL`, or else "http://127.0.0.1:7420".
---@param token? string By default `STEMMA_TOKEN`, or else the one in ./stemma-data.
---@return stemma.Client
function client.connect(url, token) return native.connect(url, token) end

return client
