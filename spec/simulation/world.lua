-- What a run's workloads share: its nodes, and ways to ask them.
local world = { nodes = 1, stormy = false, busy = 0, deeds = {}, only_queried_until = {}, EPOCH = 1893974400 }
world.moves = {} -- By root: how many have been `asked` for, and how many are `done`.

function world.pick(list) return list[math.random(#list)] end
function world.between(least, most) return least + math.random() * (most - least) end

function world.read(path)
  local file <close> = assert(io.open(path))
  return file:read("a")
end

---Raises unless it holds.
function world.check(holds, format, ...)
  if not holds then error(format:format(...), 0) end
end

local function draw_node(operation)
  local node = math.random(world.nodes)
  if operation ~= "query" and sim.now() < (world.only_queried_until[node] or 0) then return node % world.nodes + 1 end
  return node
end

local function perform(node, key, operation, ...)
  local client <close> = sim.connect(node, key)
  local ok, answer = pcall(client[operation], client, ...)
  world.check(ok or answer.code and not answer.code:find("^bad_"), "%s: %s", operation, answer)
  return ok, answer
end

---Asks any node, once.
---@return boolean ok
---@return any answer Or the error.
function world.try(operation, ...) return perform(draw_node(operation), nil, operation, ...) end

---The same, of this node.
function world.try_at(node, operation, ...) return perform(node, nil, operation, ...) end

---Asks until a node answers.
---@param key string? For idempotency.
---@return boolean ok
---@return any answer Or the error.
function world.insist(key, operation, ...)
  while true do
    local ok, answer = perform(draw_node(operation), key, operation, ...)
    if ok or answer.code ~= "unavailable" and answer.code ~= "full" then return ok, answer end
    sim.sleep(world.between(0.1, 0.5))
  end
end

---The same, and raises an error that is the answer.
function world.ask(operation, ...)
  local ok, answer = world.insist(nil, operation, ...)
  world.check(ok, "%s: %s", operation, answer)
  return answer
end

---Runs beside the rest. The run fails if it has not returned long after the storm.
function world.beside(deed)
  world.busy = world.busy + 1
  sim.spawn(function()
    deed()
    world.busy = world.busy - 1
  end)
end

---Does a deed again and again while the storm lasts, with pauses of this length on average.
function world.during_storm(pause, deed)
  world.beside(function()
    sim.sleep(world.between(0, pause))
    while world.stormy do
      deed()
      sim.sleep(math.random(3) == 1 and 0 or world.between(0, 3 * pause))
    end
  end)
end

---The same, whether or not the deed before has returned. It is also done by `stir`.
function world.under_fire(pause, deed)
  table.insert(world.deeds, deed)
  world.during_storm(pause, function() world.beside(deed) end)
end

---Sets work going, for a fault or a hand-over to meet.
function world.stir()
  for _ = 1, world.stormy and #world.deeds > 0 and math.random(0, 4) or 0 do world.beside(world.pick(world.deeds)) end
end

---Deploys a program, and in some runs goes on to deploy edits of it, upgrade to them, and roll back.
---@param edit? fun(source: string): string
function world.deploy(name, source, processes, edit)
  world.ask("deploy", { [name] = source })
  if math.random(2) == 1 then return end
  local has_upgrades = math.random(2) == 1
  world.upgrades_by_hand = world.upgrades_by_hand or has_upgrades
  world.under_fire(world.length / 3, function()
    local process, deed = world.pick(processes), math.random(5)
    if deed <= 3 then world.try("deploy", { [name] = (edit and edit(source) or source) .. "-- " .. math.random(3) }) end
    if deed == 5 then world.try("rollback", process, 1) end
    if deed >= 3 and has_upgrades then world.try("upgrade", process) end
  end)
end

return world
