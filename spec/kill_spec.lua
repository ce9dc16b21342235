local files = require "spec.support.files"
local json = require("stemma").json
local shell = require "spec.support.shell"
local system = require "system"

local KILLS, ACCOUNTS, CLERKS, TRANSFERS = 200, 12, 8, 300
local TROUBLES = { "failure", "failure", "failure", "bug" }

-- Random work for spec/fixtures/clearing.lua, and the books that it must end with.
local function draw_work()
  local work = { accounts = ACCOUNTS, clerks = {} }
  local books = { accounts = {}, moved = {}, ledger = { entries = 0, turnover = 0 } }
  for i = 1, ACCOUNTS do books.accounts[i] = { balance = 0, entries = 0 } end
  local function post(number, amount)
    local account, ledger = books.accounts[number], books.ledger
    account.balance, account.entries = account.balance + amount, account.entries + 1
    ledger.turnover, ledger.entries = ledger.turnover + math.abs(amount), ledger.entries + 1
  end
  for clerk = 1, CLERKS do
    work.clerks[clerk], books.moved[clerk] = {}, 0
    for i = 1, TRANSFERS do
      local plan = { from = math.random(ACCOUNTS), to = math.random(ACCOUNTS), amount = math.random(1e6) }
      plan.trouble = TROUBLES[math.random(20)]
      post(plan.from, -plan.amount)
      post(plan.trouble and plan.from or plan.to, plan.amount)
      if not plan.trouble then books.moved[clerk] = books.moved[clerk] + 1 end
      work.clerks[clerk][i] = plan
    end
  end
  return work, books
end

-- A line is printed once its step is on disk, so a second one means that the step was lost.
local function count_progress(output, seen)
  local count = 0
  for mark in output:gmatch("progress (%d+/%d+)\n") do
    assert.is_nil(seen[mark], "a kill undid what had been printed: " .. mark)
    seen[mark], count = true, count + 1
  end
  return count
end

-- Runs the program until a random moment after it has shown progress, or now and then during its recovery.
local function run_and_kill(command)
  local job <close> = shell.start(command)
  local output = {}
  if math.random(6) > 1 then
    repeat
      local line = job:line()
      table.insert(output, line and line .. "\n" or "")
    until not line or line:find("progress")
  end
  system.sleep(math.random() * 0.01)
  local status, rest = job:kill()
  assert.is_true(status == 137 or status == 0, rest)
  return table.concat(output) .. rest
end

-- Returns how many kills came in the midst of the transfers.
local function clear_under_fire()
  local work, books = draw_work()
  local folder <close> = files.scratch()
  local program = folder:write("clearing.lua", files.read("spec/fixtures/clearing.lua"))
  folder:write("work.lua", ("return require('stemma').json.decode(%q)"):format(json.encode(work)))
  local command = { shell.STEMMA, "run", program, "--data", folder.path .. "/data", "--workers", 4 }
  local seen, kills, pending = {}, 0, 0
  repeat
    local output = run_and_kill(command)
    -- A kill counts if progress came both before it, in that life, and after it, in a later one.
    if count_progress(output, seen) > 0 then kills, pending = kills + pending, 1 end
  until output:find('{"accounts":', 1, true)
  local done = shell.run(command)
  assert.are.equal(0, done.status, done.err)
  assert.are.same(books, json.decode(done.out))
  return kills
end

describe("programs that move money #slow", function()
  it("lose and double nothing in " .. KILLS .. " kills", function()
    math.randomseed(1)
    local kills, programs = 0, 0
    while kills < KILLS do
      kills, programs = kills + clear_under_fire(), programs + 1
      assert.is_true(programs < KILLS, "the programs end before they can be killed")
    end
  end)
end)
