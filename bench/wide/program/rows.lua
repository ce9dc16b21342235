-- Every row that runs inside an instance.

---@class bench.Call
---@field name string It begins with the call that it times.
---@field n? integer The small size; by default 200.
---@field units? integer How often it does its work, if that is not n times.
---@field prepare? fun(self: stemma.Self, n: integer) Not timed.
---@field work fun(self: stemma.Self, n: integer): integer Returns the units that it has seen done.

---@type bench.Call[]
local rows = {}
for _, list in ipairs { (require "calls"), (require "values") } do table.move(list, 1, #list, #rows + 1, rows) end
return rows
