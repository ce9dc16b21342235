-- The operations of a running server.
local native = require "stemma.native"

local client = {}

---Gives a client, which connects when it is first used, and again after the connection is lost.
---@param url? string By default `STEMMA_URL`, or else "http://127.0.0.1:7420".
---@param token? string By default `STEMMA_TOKEN`, or else the one in ./stemma-data.
---@param options? { ca_file: string? } For https, a PEM file of more authorities to trust; by default `STEMMA_CA_FILE`.
---@return stemma.Client
function client.connect(url, token, options) return native.connect(url, token, options) end

return client
