---@meta _
-- What `require("stemma.testing").new()` takes and gives.

---Bytes, or text such as "16MiB".
---@alias stemma.Size integer|string

---@class stemma.Limits
---@field message_bytes? stemma.Size
---@field message_levels? integer
---@field path_segments? integer
---@field step_time? stemma.Duration Of CPU time.
---@field step_bytes? stemma.Size
---@field mailbox? integer
---@field fault_keep? stemma.Duration
---@field resident? integer Idle durable instances kept in memory.

---@class stemma.Settings
---@field workers? integer By default 1.
---@field data? string A folder for the store, which is otherwise in memory.
---@field store? string A `postgresql://` URL, to keep the store there instead.
---@field stores? table<string, string> Further stores by name. Without `data` or `store` they are in memory.
---@field nodes? integer With `store`: a cluster of this many nodes, which share the clock. Operations go to the first.
---@field node? string Its name.
---@field anywhere? boolean Spawn every child with `place = "anywhere"`.
---@field verify_replay? boolean Rebuild each durable instance from its stored form after every step.
---@field virtual_time? boolean By default true.
---@field seed? integer Makes ids and random numbers repeat.
---@field now? stemma.Time Where the clock starts.
---@field limits? stemma.Limits
---@field http? stemma.HttpSettings
---@field secrets? table<string, string>
---@field bridges? table<string, table> By name, each with `url` and `token`, and maybe `ca_file`, `role` and `path`.
---@field databases? table<string, string> URLs by name: `postgresql://...` or `sqlite:FILE`.
---@field database_connections? integer For each PostgreSQL database; by default 20.

---@class stemma.HttpSettings
---@field allow? string[] The only hosts that calls may go to: HOST, *.DOMAIN, ADDRESS or ADDRESS/BITS.
---@field response_bytes? stemma.Size
---@field per_host? integer Tries in flight.
---@field ca_file? string More certificates to trust.

---@class stemma.SeenRequest
---@field method string
---@field url string With its query.
---@field headers table<string, string> By names in lower case.
---@field body string
---@field json? any

---@class stemma.Restart
---@field downtime? stemma.Duration
---@field workers? integer
---@field verify_replay? boolean
---@field limits? stemma.Limits

---A node in this process. `call`, `result` and `start` with `wait` move its clock as far as their answer needs,
---and raise `stuck` if nothing can ever answer.
---@class stemma.Node: stemma.Client
local Node = {}

---@return number seconds
function Node:now() end

---Moves the clock, and lets all happen that falls due on the way.
---@param when stemma.Duration|{ at: stemma.Time }
function Node:advance(when) end

---Steps the clock, also backwards, as when a wall clock is set.
---@param time stemma.Time
function Node:set_time(time) end

---Answers all HTTP calls from now on, in place of the network. Returning nil drops the connection.
---@param answer fun(request: stemma.SeenRequest): { status: integer?, headers: table?, body: string?, json: any }?
function Node:answer_http(answer) end

---Drops all that is not stored. Operations raise `unavailable` until `restart`.
function Node:crash() end

---Crashes, unless it has already, and recovers from the store.
---@param options? stemma.Restart
function Node:restart(options) end
