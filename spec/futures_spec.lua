local modes = require "spec.support.modes"

-- `naps(3, -1)` spawns a child that returns 3 after 3 seconds, and one that fails after 1.
local function script(body)
  return [[
    function main:run()
      local function nap(n)
        local plan = { sleep = math.abs(n), value = n, error = n < 0 and "odd" .. -n or nil }
        return self:spawn("nap", plan, { place = "anywhere" })
      end
      local function naps(...)
        local futures = {}
        for i, n in ipairs { ... } do futures[i] = nap(n) end
        return futures
      end
      ]] .. body .. [[

    end
  ]]
end

modes.describe("waiting for futures", function(deploy)
  local function run(body) return deploy(script(body)):main() end

  describe("with await", function()
    it("takes a path, before or after its end", function()
      assert.are.same({ 2, 2 }, run [[
        local path = nap(2).path
        return { self:await(path), self:await(path) }
      ]])
    end)

    it("raises not_found for a path that nobody has", function()
      assert.are.equal("not_found", run [[ return raised(self.await, self, "/nap:none").code ]])
    end)

    it("raises the instance's error, or how it was ended", function()
      assert.are.same({ "odd1", "cancelled", "terminated", "odd1", "cancelled", "terminated" }, run [[
        local futures, codes = naps(-1, 5, 5), {}
        self:cancel(futures[2])
        self:terminate(futures[3])
        for i, future in ipairs(futures) do
          codes[i] = raised(self.await, self, future).code
          codes[i + 3] = raised(self.await, self, future.path).code
        end
        return codes
      ]])
    end)

    it("raises timeout, and withdraws nothing", function()
      assert.are.same({ "timeout", "timeout", 2, 5, "queued" }, run [[
        local child, to = nap(5), self:spawn("idle")
        self:send(to, "slow", 4)
        local reply = self:request(to, "echo", "queued")
        local first, second = raised(self.await, self, child, 1), raised(self.await, self, reply, "1s")
        return { first.code, second.code, elapsed(self), self:await(child), self:await(reply) }
      ]])
    end)

    it("returns what is already done, even with a timeout of 0", function()
      assert.are.equal(1, run [[
        local child = nap(1)
        self:sleep(2)
        return self:await(child, 0)
      ]])
    end)

    it("serves every instance that awaits one path", function()
      local node = deploy [[ function main:run() return self:await("/nap") end ]]
      node:start("/nap", { sleep = 5, value = { "shared" } })
      local waiters = { node:start("main"), node:start("main"), node:start("main") }
      for _, path in ipairs(waiters) do assert.are.same({ "shared" }, node:result(path)) end
    end)
  end)

  describe("with all", function()
    it("lists the values in the order given", function()
      assert.are.same({ { 3, 1, 2 }, 3, {} }, run [[ return { self:all(naps(3, 1, 2)), elapsed(self), self:all {} } ]])
    end)

    it("takes paths, repeats and nil results", function()
      assert.are.same({ 1, nil, 1, 2 }, run [[
        local one = nap(1)
        return self:all { one, self:spawn("nap", { sleep = 1 }), one, nap(2).path }
      ]])
    end)

    it("raises the first error as it happens, and lets the rest go on", function()
      assert.are.same({ "odd1", 1, 5 }, run [[
        local futures = naps(5, -3, -1)
        return { raised(self.all, self, futures).code, elapsed(self), self:await(futures[1]) }
      ]])
    end)
  end)

  describe("with any", function()
    it("gives the index and value of the first to finish, and lets the rest go on", function()
      assert.are.same({ 2, 1, 3 }, run [[
        local futures = naps(3, 1, -2)
        local index, value = self:any(futures)
        return { index, value, self:await(futures[1]) }
      ]])
    end)

    it("picks the one that finished first among those already done", function()
      assert.are.same({ 3, 1 }, run [[
        local futures = naps(3, 2, 1)
        self:sleep(5)
        return { self:any(futures) }
      ]])
    end)

    it("raises the error of the first to finish", function()
      assert.are.equal("odd1", run [[ return raised(self.any, self, naps(2, -1)).code ]])
    end)
  end)

  describe("with settle", function()
    it("waits for all, and raises none of their errors", function()
      local out = run [[ return { self:settle(naps(3, -1)), elapsed(self), self:settle {} } ]]
      assert.are.same({ ok = true, value = 3 }, out[1][1])
      assert.are.same({ false, "odd1" }, { out[1][2].ok, out[1][2].error.code })
      assert.are.same({ 3, {} }, { out[2], out[3] })
    end)
  end)

  for _, name in ipairs { "all", "any", "settle" } do
    it("with " .. name .. " raises timeout, and withdraws nothing", function()
      assert.are.same({ "timeout", 2, { 4, 5 } }, run([[
        local futures = naps(4, 5)
        return { raised(self.]] .. name .. [[, self, futures, "2s").code, elapsed(self), self:all(futures) }
      ]]))
    end)
  end

  describe("with map", function()
    it("starts the next item as soon as fewer than the limit are unfinished", function()
      assert.are.same({ { 5, 1, 1, 4, 1 }, { 0, 0, 1, 2, 5 } }, run [[
        local began = {}
        local values = self:map({ 5, 1, 1, 4, 1 }, function(n, index)
          began[index] = elapsed(self)
          return nap(n)
        end, 2)
        return { values, began }
      ]])
    end)

    it("starts all at once with no limit", function()
      assert.are.same({ { 3, 2, 3 }, 3, {} }, run [[
        return { self:map({ 3, 2, 3 }, nap), elapsed(self), self:map({}, nap, 2) }
      ]])
    end)

    it("raises the first error, and starts no more", function()
      assert.are.same({ "odd1", 2, 1 }, run [[
        local started = 0
        local err = raised(self.map, self, { 5, -1, 1, 1 }, function(n)
          started = started + 1
          return nap(n)
        end, 2)
        return { err.code, started, elapsed(self) }
      ]])
    end)

    it("lets its function wait", function()
      assert.are.same({ 1, 2, 3 }, run [[
        return self:map({ 1, 2, 3 }, function(n)
          self:sleep(1)
          return nap(n)
        end, 2)
      ]])
    end)
  end)
end)
