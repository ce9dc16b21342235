-- A producer and a consumer in transactions, on a server that is killed in the midst of them.
local server = require "spec.support.server"
local stomp = require "spec.support.stomp"

local KILLS, BATCH = 100, 3
local IN, OUT = "/queue:in", "/queue:out"

-- Each round is one transaction, of which a third are aborted. After a kill only the key of its commit can tell
-- whether that happened, so the round is kept open until the next life has asked.
local function new_party(name, work)
  local party = { rounds = 0, commits = 0 }
  function party.round(client)
    if not party.open then
      local tx, aborts = client:begin(), math.random(3) == 1
      work(client, tx, aborts, party.commits)
      if aborts then return client:abort(tx) end
      party.rounds, party.open = party.rounds + 1, tx
    end
    local ok, err = pcall(client.commit, client, party.open, { idempotency_key = name .. party.rounds })
    if not ok and err.code ~= "not_found" and err.code ~= "ended" then error(err, 0) end
    party.open, party.commits = nil, party.commits + (ok and 1 or 0)
  end
  return party
end

local function produce(client, tx, aborts, commits)
  for i = 1, BATCH do client:send(IN, "n", aborts and "aborted" or commits * BATCH + i, { tx = tx }) end
end

local function forward(client, tx, aborts)
  for _, message in ipairs(client:take(IN, { tx = tx, max = math.random(2 * BATCH) })) do
    client:send(OUT, "n", aborts and "aborted" or message.payload, { tx = tx })
    if math.random(2) == 1 then client:ack(message.receipt, nil, { tx = tx }) end
  end
end

local function work_until_killed(broker, parties)
  local client <close> = broker:client()
  local killer <close> = io.popen(("sleep %.3f; kill -9 %s"):format(0.01 + math.random() * 0.06, broker.job.pid))
  assert(killer)
  local _, err = pcall(function()
    while true do parties[math.random(#parties)].round(client) end
  end)
  assert(err.code == "unavailable" or err.code == "unknown_outcome", tostring(err))
end

describe("producers and consumers in transactions #slow", function()
  it("pass on each committed message once and in order, and no aborted one, in " .. KILLS .. " kills", function()
    math.randomseed(1)
    local broker <close> = server.start()
    local producer, consumer = new_party("producer", produce), new_party("consumer", forward)
    for kills = 1, 20 * KILLS do
      if kills > KILLS and producer.commits > KILLS / 4 then break end -- A busy machine needs more lives.
      work_until_killed(broker, { producer, consumer })
      broker:restart()
    end
    local client <close> = broker:client()
    if producer.open then producer.round(client) end
    repeat consumer.round(client) until client:inspect(IN).state.depth == 0

    local passed = client:peek(OUT, { max = 1000000 })
    assert.is_true(producer.commits > KILLS / 4, "the kills left no time to work")
    assert.are.equal(producer.commits * BATCH, #passed)
    for n, message in ipairs(passed) do assert.are.equal(n, message.payload) end
    assert.are.same({}, client:peek("/queue:dead"))
  end)
end)

describe("a long take that a kill cuts short #slow", function()
  it("answers the repeat of its key with all that it has been given", function()
    local broker <close> = stomp.serve()
    local producer <close> = stomp.connect(broker)
    for n = 1, 40000 do producer:send("SEND", { destination = IN }, tostring(n)) end
    producer:ask("DISCONNECT", {})
    broker:restart() -- So that it has pages to wait for.
    local take = { "POST /v1/take" .. IN .. "?max=40000&lease=10m", "", { ["Idempotency-Key"] = "k" } }
    local connection <close> = broker:connect()
    connection:send(table.unpack(take))
    server.eventually(function() return stomp.state(broker, IN).unfinished > 0 end)
    broker:restart()
    local taken = broker:ask(table.unpack(take))
    assert.are.same({ 1, #taken }, { taken[1].payload, stomp.state(broker, IN).unfinished })
  end)
end)
