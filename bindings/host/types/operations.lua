---@meta _
-- The operations, as the test kit and the client have them.

---@class stemma.Once
---@field idempotency_key? string With the same key, the operation happens once and gives the same answer.

---@class stemma.Timeout: stemma.Once
---@field timeout? stemma.Duration

---@class stemma.ClientCallOptions: stemma.Timeout, stemma.SendOptions

---@class stemma.ClientSendOptions: stemma.ClientCallOptions
---@field tx? string As a part of this transaction.

---@class stemma.Page
---@field path? string
---@field limit? integer By default 1,000 instances.
---@field after? string The last path of the page before.

---@class stemma.Filter: stemma.Page
---@field process? string
---@field version? integer
---@field status? stemma.Status|"live"|"ended"
---@field contains? string Only paths with this text, in either case.
---@field depth? integer

---@class stemma.UpgradeOptions: stemma.Once
---@field dry_run? boolean
---@field path? string
---@field limit? integer Stop once this many have moved.
---@field to? integer Instead of the current version.
---@field page? integer Look at only this many; `next` in the answer is then the next `after`.
---@field after? string

---@class stemma.Version
---@field process string
---@field version integer
---@field file string
---@field changed? boolean From `deploy`.
---@field warnings? string[] From `deploy`, if there are any.
---@field current? boolean From `versions`, like the rest.
---@field deployed? number
---@field live? integer

---@class stemma.Row
---@field path string
---@field process string
---@field version integer
---@field status stemma.Status

---@class stemma.Tree: stemma.Row
---@field children stemma.Tree[]
---@field more? boolean The limit has cut it short.

---@class stemma.Inspection: stemma.Row
---@field state any
---@field result? any
---@field error? stemma.Error
---@field durable boolean
---@field store? string Where a durable one is kept: "main", or one of the `stores`.
---@field parent? string
---@field started number
---@field ended? number
---@field steps integer
---@field mail integer
---@field children integer
---@field timers integer
---@field faults integer

---@class stemma.Explanation
---@field path string
---@field cause { kind: string, path: string, message: string }
---@field chain table[] The waits that lead there, each with `path` and, for a wait in code, `where`.
---@field others table[] The instance's other waits.
---@field complete boolean

---@class stemma.Step
---@field step integer
---@field time number
---@field kind "init"|"run"|"message"|"hook"|"reply"|"wake"|"timeout"|"cancel"|"undo"|"upgraded"|"http"|"transaction"
---@field outcome "returned"|"waiting"|"failed"|"undone"|"noted"
---@field name? string
---@field sender? string
---@field payload? any
---@field error? stemma.Error What it was told.
---@field failure? stemma.Error What it raised.

---@class stemma.Entry
---@field sequence integer As `after`, it gives the entries that follow.
---@field time number
---@field path string
---@field version? integer

---@class stemma.LogEntry: stemma.Entry
---@field level stemma.Level
---@field text string
---@field fields? table

---@class stemma.Change: stemma.Entry
---@field status? stemma.Status
---@field step? stemma.Step
---@field note? string
---@field last? boolean The watched instance has ended.

---@class stemma.Fault
---@field id integer
---@field path string
---@field time number
---@field name string
---@field sender? string
---@field payload? any
---@field error stemma.Error

---Every method raises a `stemma.Error`.
---@class stemma.Client
local Client = {}

---Gives each process whose source has changed a new version, all or nothing. Raises `bad_script`.
---@param files string|table<string, string> A file or folder on this machine, or sources by file name.
---@param options? { entry?: string, idempotency_key?: string }
---@return stemma.Version[]
function Client:deploy(files, options) end

---@param process? string
---@return stemma.Version[]
function Client:versions(process) end

---A version's files by name, as they were deployed. `entry` is the one that defines the process.
---@param process string
---@param version? integer Instead of the current version.
---@return { entry: string, files: table<string, string> }
function Client:source(process, version) end

---Makes an earlier version current. Live instances keep theirs.
---@param process string
---@param version integer
---@param options? stemma.Once
---@return { process: string, version: integer }
function Client:rollback(process, version, options) end

---Moves live instances to the current version, each wholly or not at all.
---@param process string
---@param options? stemma.UpgradeOptions
---@return { moved: string[], stayed: { path: string, reason: string }[], next?: string }
function Client:upgrade(process, options) end

---Starts an instance. Raises `exists` while the path is taken.
---@param what string A path such as "/order:42", or a process's name for a fresh id.
---@param input? any
---@param options? { wait?: boolean|stemma.Duration, version?: integer, idempotency_key?: string }
---@return string|any path With `wait`, the result.
function Client:start(what, input, options) end

---Sends a request, and waits for the reply. Raises the handler's error.
---@param path string
---@param name string
---@param payload? any
---@param options? stemma.ClientCallOptions
---@return any reply
function Client:call(path, name, payload, options) end

---Sends a one-way message, and returns once that is stored. Raises `not_found` or `ended`.
---@param path string
---@param name string
---@param payload? any
---@param options? stemma.ClientSendOptions
function Client:send(path, name, payload, options) end

---@param path string
---@param name string
---@param payload? any
---@return any answer
function Client:query(path, name, payload) end

---Waits for an instance to end. Raises the error that it ended with.
---@param path string
---@param options? { timeout?: stemma.Duration }
---@return any result
function Client:result(path, options) end

---Instances and the records of ended ones, by path.
---@param path? string
---@param options? stemma.Filter
---@return stemma.Row[]
---@overload fun(self: stemma.Client, options: stemma.Filter): stemma.Row[]
function Client:list(path, options) end

---@param path? string
---@param options? { depth?: integer, limit?: integer }
---@return stemma.Tree
function Client:tree(path, options) end

---@param path string
---@return stemma.Inspection
function Client:inspect(path) end

---Follows what an instance waits for, to its cause.
---@param path string
---@return stemma.Explanation
function Client:why(path) end

---An instance's latest steps, oldest first.
---@param path string
---@return stemma.Step[]
function Client:history(path) end

---@param path? string
---@return stemma.Summary
function Client:summary(path) end

---Without `after`, begins to watch, and gives the present status. With it, gives what has happened since.
---@param path? string
---@param options? { after?: integer, limit?: integer }
---@return stemma.Change[]
function Client:watch(path, options) end

---Recent log entries, oldest first.
---@param path? string
---@param options? { level?: stemma.Level, limit?: integer, after?: integer }
---@return stemma.LogEntry[]
function Client:logs(path, options) end

---@param path string
---@param options? stemma.Once
function Client:suspend(path, options) end

---@param path string
---@param options? stemma.Once
function Client:resume(path, options) end

---@param path string
---@param options? stemma.Once
function Client:cancel(path, options) end

---@param path string
---@param options? stemma.Once
function Client:terminate(path, options) end

---The one-way messages whose handlers raised.
---@param path? string
---@param options? stemma.Page
---@return stemma.Fault[]
function Client:faults(path, options) end

---@param path string
---@param id? integer Only this fault, or dead letter.
---@param options? stemma.Once
---@return integer count
function Client:redeliver(path, id, options) end

---@class stemma.Joining: stemma.Once
---@field tx? string As a part of this transaction.

---@class stemma.PeekOptions
---@field max? integer By default 1 for `take`, and 100 for `peek`.
---@field selector? string

---@class stemma.TakeOptions: stemma.PeekOptions, stemma.Joining
---@field wait? stemma.Duration How long to wait for the first message.
---@field lease? stemma.Duration When they go back unless acknowledged; by default "30s".

---@class stemma.Queued
---@field id integer
---@field name string
---@field payload any
---@field headers stemma.Headers
---@field attempt integer
---@field sent number
---@field expires? number

---@class stemma.Taken: stemma.Queued
---@field receipt string

---Takes messages from a queue. Raises `full` while `max_active` subscribers have it.
---@param path string
---@param options? stemma.TakeOptions
---@return stemma.Taken[]
function Client:take(path, options) end

---Finishes a message. Raises `not_found` if the receipt has been used, or its lease is over.
---@param receipt string
---@param reply? any For a caller that waits.
---@param options? stemma.Joining
function Client:ack(receipt, reply, options) end

---Fails a message, which is tried again after the queue's back-off.
---@param receipt string
---@param options? stemma.Joining
function Client:nack(receipt, options) end

---@param path string
---@param options? stemma.PeekOptions
---@return stemma.Queued[]
function Client:peek(path, options) end

---Discards the messages that wait.
---@param path string
---@param options? stemma.Once
---@return integer count
function Client:purge(path, options) end

---@param path string
---@param properties? stemma.QueueProperties Those to change.
---@param options? stemma.Once
---@return stemma.QueueProperties
function Client:configure(path, properties, options) end

---@class stemma.ByXid: stemma.Once
---@field xid? string The coordinator's name for a prepared transaction.

---Begins a transaction, which aborts by itself at its timeout ("1m") or a restart.
---@param options? stemma.Timeout
---@return string id
function Client:begin(options) end

---Raises `not_found` if it has ended, and `failed` if a part of it was refused.
---@param id? string
---@param options? stemma.ByXid
---@overload fun(self: stemma.Client, options: stemma.ByXid)
function Client:commit(id, options) end

---@param id? string
---@param options? stemma.ByXid
---@overload fun(self: stemma.Client, options: stemma.ByXid)
function Client:abort(id, options) end

---Raises `exists` if another is prepared under that xid.
---@param id string
---@param options stemma.ByXid
function Client:prepare(id, options) end

---@return string[] xids Of the transactions that are prepared.
function Client:recover() end

---Aborts a prepared transaction that its coordinator no longer knows.
---@param xid? string
---@param options? stemma.ByXid
---@overload fun(self: stemma.Client, options: stemma.ByXid)
function Client:forget(xid, options) end

---@class stemma.QueueFigures
---@field path string
---@field process "queue"|"topic"
---@field status string
---@field properties table<string, any>
---@field depth? integer Messages that are not finished.
---@field unfinished? integer Those of them that a consumer has, or that are backing off.
---@field oldest? number The age of the oldest, in seconds.
---@field consumers integer
---@field received integer
---@field finished? integer
---@field dead? integer

---Queues and topics. One that an instance has spawned shows only under a `path`.
---@param path? string
---@param options? stemma.Page
---@return stemma.QueueFigures[]
function Client:queues(path, options) end

---@class stemma.Statistics
---@field started number
---@field workers integer
---@field resident integer
---@field steps integer
---@field commits integer
---@field faults integer
---@field stalls integer
---@field dropped integer
---@field exported integer Messages to other nodes.
---@field exported_payloads integer Payloads that those took along; one that several share counts once.
---@field exported_bytes integer
---@field recent table<string, number>[] A server's rates and latencies, oldest first.

---The node's totals since it started.
---@return stemma.Statistics
function Client:statistics() end

---The role and the prefix of the token in use.
---@param path? string Raises `refused` unless the token reaches it.
---@return { role: "read"|"message"|"admin", path: string }
function Client:whoami(path) end

---@class stemma.TokenOptions: stemma.Once
---@field role? "read"|"message"|"admin"
---@field path? string Only for this path and those below it.
---@field name? string A label.

---Makes a narrower token, lists those that were made, or revokes one.
---@param action? "create"|"list"|"revoke"
---@param id? string The token to revoke, or its id.
---@param options? stemma.TokenOptions
---@return table
---@overload fun(self: stemma.Client, options: stemma.TokenOptions): { token: string, id: string }
function Client:token(action, id, options) end

---Binds a tree to another store, and waits until all of it is there.
---@param path string Its root.
---@param options { store: string, all?: boolean, key?: string }
---@return { path: string, store: string }
function Client:move(path, options) end

---Copies the live store.
---@param folder string A new folder on the server's machine.
---@param options? stemma.Once
---@return table
function Client:backup(folder, options) end

---@class stemma.Member
---@field name string
---@field status "up"|"silent"|"draining"|"drained"
---@field partitions integer Of 256.
---@field joined number
---@field self boolean Whether it is the one that has answered.

---The nodes of the cluster, by name.
---@return stemma.Member[]
function Client:nodes() end

---Has a node hand its instances to the others, and waits until it has.
---@param node string Its name.
---@param options? stemma.Once
function Client:drain(node, options) end

---A variable that is `<close>`, and the garbage collector, do this too.
function Client:close() end
