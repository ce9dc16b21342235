---@meta stemma
-- What `require "stemma"` gives. For lua-language-server: add this folder to `workspace.library`.

---Seconds, or text such as "250ms", "15m", "1h30m" or "3d".
---@alias stemma.Duration number|string

---Unix seconds, or ISO 8601 text.
---@alias stemma.Time number|string

---@alias stemma.Ending "completed"|"failed"|"cancelled"|"terminated"|"lost"
---@alias stemma.Status "running"|"suspended"|"stalled"|"ending"|stemma.Ending
---@alias stemma.Level "debug"|"info"|"warn"|"error"

---A failure arrives whole, with any further fields that it was raised with.
---@class stemma.Error
---@field code string Stable, such as "timeout": programs branch on it.
---@field message? string For people; it may change.
---@field source? string The path where it was first raised, if it came from another instance.
---@field begun? boolean Of a call's `timeout`: false if the request never ran, and never will.
---@field cycle? string[] Of a `deadlock`: the paths that wait for each other.
---@field response? stemma.Response Of an `http` error.
---@field sqlstate? string Of an `sql` error.
---@field [string] any

---@class stemma.ProcessOptions
---@field on_demand? boolean A message to a missing instance creates it.
---@field durable? boolean If false, it and all below it live in memory only.
---@field public private? boolean Only its own tree can address its descendants.
---@field keep? stemma.Duration|"forever" How long an ended instance's record stays; by default "7d".
---@field upgrade? "manual"|"auto" With "auto", an upgrade is tried at each deploy and each `renew`.
---@field store? string The named store that a root's tree starts in.
---@field on_bug? "stall"|"fail" What a bug in `init` or `run` does.

---@class stemma.Outcome
---@field status stemma.Ending|"hangup"
---@field result? any
---@field error? stemma.Error

---@class stemma.Event
---@field source string
---@field name string
---@field payload? any

---@class stemma.Spread
---@field sum number
---@field min number
---@field max number
---@field count integer

---@class stemma.Census
---@field total integer
---@field by_status table<stemma.Status, integer>
---@field by_process table<string, integer>
---@field by_version table<string, integer> Under keys such as "ship@2".

---@class stemma.Summary
---@field values table<string, stemma.Spread|table<string, integer>> Numbers are summed up, and texts counted.
---@field counts table<string, number>
---@field instances stemma.Census Of live instances.

---The runtime's notices. They queue and run like handlers.
---@class stemma.Hooks: stemma.Self
---Handles every message that has no handler of its own.
---@field unknown? fun(self: stemma.Self, name: string, payload: any): any
---A child or a peer has ended, or has hung up.
---@field ended? fun(self: stemma.Self, peer: string, outcome: stemma.Outcome)
---Another instance asks for a conversation. Returning false refuses it.
---@field conversation? fun(self: stemma.Self, peer: string): boolean?
---A message is waiting for a child that is missing, which this may spawn.
---@field missing? fun(self: stemma.Self, segment: string)
---Converts the state of an older version, before any other step. It cannot wait.
---@field upgraded? fun(self: stemma.Self, from: integer)
---Returns what goes further up in this summary's place, or false for no values or counts. It changes nothing.
---@field summary? fun(self: stemma.Self, summary: stemma.Summary): stemma.Summary|false
---An event from below, or from what is observed. Returning false stops it here.
---@field event? fun(self: stemma.Self, event: stemma.Event): boolean?

---Versioned logic. Any other function that is defined on it is a method of `self`.
---@class stemma.Process: stemma.Self
---Sets up `self.state`, before anything else. It cannot wait.
---@field init? fun(self: stemma.Self, input: any)
---The instance's life, which ends with what this returns.
---@field run? fun(self: stemma.Self, input: any): any
---Handlers of requests and one-way messages: `function p.on:NAME(payload)`. What one returns is the reply.
---@field on stemma.Self
---`function p.query:NAME(payload)` answers at once from the last kept step, and changes nothing.
---@field query stemma.Self
---@field when stemma.Hooks

---@class stemma
local stemma = {}

---Defines a process. Only while a script's file loads.
---@param name string
---@param options? stemma.ProcessOptions
---@return stemma.Process
function stemma.process(name, options) end

---@class stemma.Secret

---Stands for a secret in an HTTP call. Its value is filled in as the request leaves.
---@param name string Of `STEMMA_SECRET_NAME`, or in the config's `secrets`.
---@param format? string With `%s` where the value goes.
---@return stemma.Secret
function stemma.secret(name, format) end

---The segment `process:ID` for any text, escaped.
---@param process string
---@param id? string|number
---@return string segment
function stemma.path(process, id) end

---A list of the arguments, which goes out as `[]` even when it is empty.
---@generic T
---@param ... T
---@return T[]
function stemma.list(...) end

---JSON's `null` inside a list.
---@type lightuserdata
stemma.null = nil

stemma.json = {}

---Compact, with sorted keys. Raises `bad_value` for what JSON cannot hold.
---@param value any
---@return string
function stemma.json.encode(value) end

---Raises `bad_value` for text that is no JSON.
---@param text string
---@return any
function stemma.json.decode(text) end

stemma.time = {}

---@param text string ISO 8601.
---@return number seconds
function stemma.time.parse(text) end

---@param time stemma.Time
---@param zone? string Such as "Europe/Paris"; by default UTC.
---@return string text ISO 8601.
function stemma.time.format(time, zone) end

---Keeps the local time of day, and clamps to the month's last day.
---@param time stemma.Time
---@param span { days?: integer, months?: integer, years?: integer }
---@param zone? string
---@return number seconds
function stemma.time.add(time, span, zone) end

return stemma
