-- A whole node inside a test, in virtual time.
local native = require "stemma.native"

local testing = {}

---Opens a node. It settles after each operation; only `advance`, and the operations that wait for an
---instance's answer, move its clock. Raises a `stemma.Error`.
---@param settings? stemma.Settings
---@return stemma.Node
function testing.new(settings) return native.new_node(settings) end

return testing
