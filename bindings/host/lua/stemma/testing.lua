-- A whole node inside a test, in virtual time.
local native = require "stemma.native"

local testing = {}

---Opens a node. It settles after each operation; only `advance`, and the operations that wait for an
---instance's answer, move its clock. Raises a `stemma.Error`.
---@param settings? stemma.Settings
---@return stemma.Node
function testing.new(settings) return native.new_node(settings) end

---Whether an HTTP call may connect to an address that a host's name has resolved to. It connects to nothing.
---@param allow string[]? As `http.allow` in the config.
---@param host string
---@param port integer
---@param address string IPv4 or IPv6.
---@return boolean allowed
---@return string? reason
function testing.allows(allow, host, port, address) return native.allows(allow, host, port, address) end

return testing
