---@meta _
-- `self`, in a process's functions.

---@class stemma.Future
---@field done boolean Whether it has its value or its error. A predicate of `wait` may read it.
---@field path string Of a spawn: the new instance.

---A path such as "/order:42/ship", or the future of a spawn.
---@alias stemma.Address string|stemma.Future

---@alias stemma.When stemma.Duration|{ at: stemma.Time }
---@alias stemma.Period stemma.Duration|{ cron: string, zone?: string }

---@alias stemma.Headers table<string, string|number|boolean>

---Only for a queue or topic.
---@class stemma.SendOptions
---@field headers? stemma.Headers What selectors read.
---@field ttl? stemma.Duration When it goes to the dead letters instead.

---@class stemma.Message
---@field id integer
---@field headers stemma.Headers
---@field attempt integer From 1.
---@field source string The queue or topic.

---A limit that is false is none.
---@class stemma.QueueProperties
---@field max_messages? integer|false
---@field max_bytes? integer|string|false
---@field max_message_bytes? integer|string|false
---@field max_producers? integer|false
---@field when_full? "wait"|"refuse"|"drop_oldest"
---@field max_active? integer|false
---@field max_backup? integer|false
---@field prefetch? integer
---@field max_attempts? integer
---@field backoff? stemma.Duration
---@field keep_idle? stemma.Duration|false
---@field locality? "any"|"prefer"|"only"
---@field dead_letter? string|false
---@field durable? boolean
---@field selector? string Of a queue under a topic.

---@class stemma.CallOptions: stemma.SendOptions
---@field timeout? stemma.Duration A request that has not begun by then never runs.
---@field undo? fun(value: any) Compensation, which runs only if the call succeeded.

---@class stemma.SpawnOptions
---@field version? integer Instead of the current version.
---@field durable? boolean
---@field undo? fun(value: any) Compensation, which runs only if the instance completed.
---@field place? "anywhere" On any worker, instead of its parent's.
---@field escalate? boolean Its failure fails the parent.
---@field restart? { attempts: integer, backoff?: stemma.Duration } After a failure or bug it starts afresh.

---@class stemma.Settled
---@field ok boolean
---@field value? any
---@field error? stemma.Error

---One instance. Every error that a method raises is a `stemma.Error`.
---@class stemma.Self
---@field state table<any, any> The only field that can be assigned.
---@field path string
---@field id? string The text of its segment's id, unescaped.
---@field parent? string A path; nil for a root.
---@field version integer
---@field sender? string In a handler, a path; nil for an outside client.
---@field message? stemma.Message In a handler, if a queue or topic has delivered its message.
---@field [string] any The process's own methods.
local Self = {}

---Sends a request, and waits for the reply. Raises the callee's error, `not_found`, `ended`, `timeout` or
---`deadlock`.
---@param to stemma.Address
---@param name string
---@param payload? any
---@param options? stemma.CallOptions
---@return any reply
function Self:call(to, name, payload, options) end

---As `call`, but does not wait.
---@param to stemma.Address
---@param name string
---@param payload? any
---@param options? stemma.CallOptions
---@return stemma.Future
function Self:request(to, name, payload, options) end

---@alias stemma.Word string|number|boolean|stemma.Secret

---@class stemma.Request
---@field url string|stemma.Secret
---@field method? string By default GET, or POST if there is a body.
---@field query? table<string, stemma.Word|stemma.Word[]>
---@field headers? table<string, stemma.Word|stemma.Word[]>
---@field body? string|stemma.Secret
---@field json? any
---@field form? table<string, stemma.Word|stemma.Word[]>
---@field timeout? stemma.Duration Of one try; by default "30s".
---@field retry? { attempts: integer?, backoff: stemma.Duration? } By default 5 tries, from "1s", doubling.
---@field idempotent? boolean Whether it may be sent again; by default as its method has it.
---@field undo? fun(response: stemma.Response)

---@class stemma.Response
---@field status integer
---@field headers table<string, string> By names in lower case.
---@field body string
---@field json? any

---Makes an HTTP call, and waits for its answer. Raises `http` for a status of 400 or more, `unknown_outcome`,
---`timeout`, `unavailable`, `refused`, `limit` or `not_found`.
---@param request stemma.Request
---@return stemma.Response
function Self:http(request) end

---As `http`, but does not wait.
---@param request stemma.Request
---@return stemma.Future
function Self:fetch(request) end

---@class stemma.Transaction
local Transaction = {}

---Runs one statement, with `$1`, `$2` bound to the parameters. Raises `sql`, with `sqlstate`, or `not_found`.
---@param database string
---@param sql string
---@param ... any Strings, numbers, booleans, or `stemma.null`.
---@return integer changed How many rows.
function Transaction:exec(database, sql, ...) end

---As `exec`, but gives the rows.
---@param database string
---@param sql string
---@param ... any
---@return table<string, any>[] rows By column name. NULL is absent.
function Transaction:query(database, sql, ...) end

---@class stemma.TransactOptions
---@field isolation? "read committed"|"repeatable read"|"serializable" By default the database's.
---@field attempts? integer How many conflicts it takes to give up; by default 100.

---Runs the function as one step with its SQL: rows, state and sends happen exactly once or not at all. It may
---be run again after a conflict or a crash. An error rolls all back, and is raised.
---@param fn fun(tx: stemma.Transaction): ...
---@param options? stemma.TransactOptions
---@return any ... What the function returns.
function Self:transact(fn, options) end

---Waits for a query's answer. It never creates an instance.
---@param to stemma.Address
---@param name string
---@param payload? any
---@return any answer
function Self:query(to, name, payload) end

---Sends a one-way message, which is dropped if the receiver is gone.
---@param to stemma.Address
---@param name string
---@param payload? any
---@param options? stemma.SendOptions
function Self:send(to, name, payload, options) end

---Waits until the messages of a queue or topic come to this instance's handlers. Raises `full` if it has as many
---consumers as it may.
---@param path stemma.Address
---@param options? { selector?: string, prefetch?: integer }
function Self:subscribe(path, options) end

---What has been delivered but not begun goes back.
---@param path stemma.Address
function Self:unsubscribe(path) end

---Starts an instance. Raises `exists` if a live child has that name; for a root, the future does.
---@param what string "pick" is a child with a fresh id, "pick:a" a child of that name, "/order:7" a root.
---@param input? any
---@param options? stemma.SpawnOptions
---@return stemma.Future result
function Self:spawn(what, input, options) end

---The value of a future, or the result of the instance at a path. Raises its error, or `timeout`.
---@param what stemma.Address
---@param timeout? stemma.Duration
---@return any value
function Self:await(what, timeout) end

---Waits for all, and raises the first error.
---@param list stemma.Address[]
---@param timeout? stemma.Duration
---@return any[] values
function Self:all(list, timeout) end

---Waits for the first to finish, and raises its error.
---@param list stemma.Address[]
---@param timeout? stemma.Duration
---@return integer index
---@return any value
function Self:any(list, timeout) end

---Waits for all, whether they fail or not.
---@param list stemma.Address[]
---@param timeout? stemma.Duration
---@return stemma.Settled[]
function Self:settle(list, timeout) end

---Like `all`, over the futures that `fn` returns.
---@generic T
---@param list T[]
---@param fn fun(item: T, index: integer): stemma.Future
---@param limit? integer At most this many are unfinished at once.
---@return any[] values
function Self:map(list, fn, limit) end

---@param when stemma.When
function Self:sleep(when) end

---Gives up the turn until the predicate holds, which may read but must change nothing.
---@param predicate fun(): any
---@param timeout? stemma.Duration
---@return boolean held False on timeout.
function Self:wait(predicate, timeout) end

---A durable timer that sends this instance a message once.
---@param when stemma.When
---@param name string
---@param payload? any
---@return integer id
function Self:after(when, name, payload) end

---A durable timer that repeats. Missed ticks merge into one.
---@param period stemma.Period
---@param name string
---@param payload? any
---@return integer id
function Self:every(period, name, payload) end

---The timer delivers nothing more.
---@param id integer
function Self:clear(id) end

---Ends this instance as `completed` when the step ends.
---@param result? any
function Self:finish(result) end

---`return self:fail(err)` keeps the step, and then fails as an error would.
---@param err stemma.Error
---@return any
function Self:fail(err) end

---`return self:renew(input)` starts `run` afresh, with the same state, mail, timers and children.
---@param input? any
---@return any
function Self:renew(input) end

---Registers compensation, which runs if the current `run` or handler later fails or is cancelled.
---@param fn fun()
function Self:undo(fn) end

---Calls `fn`. Cancellation waits until it returns.
---@generic T
---@param fn fun(): T?
---@return T
function Self:shield(fn) end

---Pauses a subtree, which keeps its mail and due timers. It does not wait.
---@param to stemma.Address
function Self:suspend(to) end

---Lets a subtree go on, and tries its stalled steps again. It does not wait.
---@param to stemma.Address
function Self:resume(to) end

---Ends a subtree in good order, running its undos. It does not wait.
---@param to stemma.Address
function Self:cancel(to) end

---Ends a subtree at once, running none of its code. It does not wait.
---@param to stemma.Address
function Self:terminate(to) end

---Begins a conversation: `when:ended` then hears of the peer's end. Raises `refused`.
---@param to stemma.Address
---@return string peer
function Self:converse(to) end

---Ends a conversation. Raises `refused` for a parent or a child.
---@param peer stemma.Address
function Self:hangup(peer) end

---Replaces this instance's current values, which leave the totals when it ends.
---@param values table<string, number|string|boolean>
function Self:report(values) end

---Adds to a total that outlasts the instance.
---@param name string
---@param n? number By default 1.
function Self:count(name, n) end

---Waits for the roll-up of a subtree, its top included. It may lag by a second.
---@param path? stemma.Address "/" is every root.
---@return stemma.Summary
function Self:summary(path) end

---An event for every ancestor's `when:event`, nearest first.
---@param name string
---@param payload? any
function Self:emit(name, payload) end

---Waits until `when:event` also gets the events that `path` emits or passes on.
---@param path stemma.Address
---@param options? { summary?: stemma.Duration } With a period, also its summary whenever that has changed.
function Self:observe(path, options) end

---The step's time. It never goes back.
---@return number seconds
function Self:now() end

---@return string id A fresh one.
function Self:uuid() end

---Writes a log line, which recovery does not repeat.
---@param level stemma.Level
---@param text string
---@param fields? table
function Self:log(level, text, fields) end
