-- What a script sees of its HTTP calls, which the spec answers.
local modes = require "spec.support.modes"

local FETCHER = [[ function main:run(request) return self:http(request) end ]]

-- Answers with each of these in turn, and gives the list of requests. `false` drops the connection.
local function script_answers(node, answers)
  local seen = {}
  node:answer_http(function(request)
    seen[#seen + 1] = request
    return answers[math.min(#seen, #answers)] or nil
  end)
  return seen
end

modes.describe("an HTTP call", function(deploy)
  it("sends what its options say, and gives the answer", function()
    local node = deploy(FETCHER)
    local seen = script_answers(node, { { status = 201, headers = { Location = "/7" }, json = { id = 7 } } })
    local response = node:main {
      method = "put", url = "https://pay.test/a b%2F?x=1#top", query = { q = "é&=", n = { 1, 2 } },
      headers = { ["X-Tag"] = 5 }, json = { amount = 500 },
    }
    assert.are.same({
      status = 201, headers = { location = "/7", ["content-type"] = "application/json" },
      body = '{"id":7}', json = { id = 7 },
    }, response)
    assert.are.equal(1, #seen)
    assert.are.equal("PUT https://pay.test/a%20b%2F?x=1&n=1&n=2&q=%C3%A9%26%3D", seen[1].method .. " " .. seen[1].url)
    assert.are.equal("5", seen[1].headers["x-tag"])
    assert.are.same({ amount = 500 }, seen[1].json)
  end)

  it("is retried under one key, with back-off and Retry-After, and shows each try in the history", function()
    local node = deploy(FETCHER)
    local slow = { status = 429, headers = { ["Retry-After"] = 60 } }
    local seen = script_answers(node, { false, { status = 503 }, slow, { status = 408 }, { body = "at last" } })
    assert.are.equal("at last", node:main { url = "http://pay.test/", json = {}, idempotent = true }.body)
    assert.are.equal(1 + 2 + 60 + 8, node:elapsed())
    assert.are.equal(5, #seen)
    assert.are.equal(32, #seen[1].headers["idempotency-key"])
    for i = 2, 5 do assert.are.equal(seen[1].headers["idempotency-key"], seen[i].headers["idempotency-key"]) end
    local tries = {}
    for _, step in ipairs(node:history("/main")) do
      if step.kind == "http" then tries[step.payload.try] = step.payload.status or step.payload.error end
    end
    assert.are.same({ "the connection was dropped", 503, 429, 408, 200 }, tries)
  end)

  it("raises the last status once its attempts are spent, and any other 4xx at once", function()
    local node = deploy(FETCHER)
    local seen = script_answers(node, { { status = 500 }, { status = 502, body = "bad" }, { status = 404 } })
    local err = node:error_of("main", { url = "http://pay.test/", retry = { attempts = 2, backoff = "3s" } })
    assert.are.same({ "http", 502, "bad" }, { err.code, err.response.status, err.response.body })
    assert.are.equal(404, node:error_of("result", node:start("main", { url = "http://pay.test/" })).response.status)
    assert.are.equal(3, #seen)
    assert.are_not.equal(seen[1].headers["idempotency-key"], seen[3].headers["idempotency-key"])
  end)

  it("is sent once if it is not idempotent", function()
    local node = deploy(FETCHER)
    local seen = script_answers(node, { false, { status = 503 } })
    local charge = { method = "POST", url = "http://pay.test/" }
    assert.are.equal("unknown_outcome", node:error_of("main", charge).code)
    assert.are.equal("http", node:error_of("result", node:start("main", charge)).code)
    assert.are.equal(2, #seen)
  end)

  it("runs beside others as a future", function()
    local node = deploy [[
      function main:run()
        local function get(name) return self:fetch { url = "http://t.test/" .. name } end
        local pages = self:map({ "a", "b", "c" }, get, 2)
        local slow = self:fetch { url = "http://t.test/slow" }
        return { pages[1].body, pages[3].body, raised(self.await, self, slow, "2s").code, self:await(slow).body }
      end ]]
    local refusals = 2
    node:answer_http(function(request)
      local name = request.url:match("%w+$")
      refusals = refusals - (name == "slow" and 1 or 0)
      return { status = name == "slow" and refusals >= 0 and 503 or 200, body = name }
    end)
    assert.are.same({ "a", "c", "timeout", "slow" }, node:main())
  end)

  it("is undone if it succeeds, even after its instance was cancelled, and not if it fails", function()
    local node = deploy [[
      function main:run()
        local function refund(response) self:http { method = "DELETE", url = "http://t.test/" .. response.body } end
        pcall(self.http, self, { method = "POST", url = "http://t.test/", undo = refund })
        self:http { method = "PUT", url = "http://t.test/", retry = { backoff = "1h" }, undo = refund }
      end ]]
    local seen = script_answers(node, { { status = 402 }, { status = 503 }, { body = "charge" }, {} })
    node:cancel(node:start("/main"))
    assert.are.equal("cancelled", node:error_of("result", "/main").code)
    assert.are.equal(4, #seen)
    assert.are.equal("DELETE http://t.test/charge", seen[4].method .. " " .. seen[4].url)
  end)

  it("is not made by a step that is undone", function()
    local node = deploy [[ function main.on:go() self:fetch { url = "http://t.test/" } error { code = "no" } end ]]
    local seen = script_answers(node, { {} })
    assert.are.equal("no", node:error_of("call", node:start("/main"), "go").code)
    assert.are.equal(0, #seen)
  end)

  it("makes no try while its instance is suspended, or after it is terminated, and `why` tells of it", function()
    local node = deploy(FETCHER)
    local seen = script_answers(node, { { status = 503 } })
    node:start("/main", { url = "http://ada:pw@t.test/x?token=1" })
    local why = node:why("/main")
    assert.are.equal("http", why.cause.kind)
    assert.are.same({
      kind = "http", name = "GET http://t.test/x", try = 2, trouble = "the status is 503", ["until"] = modes.EPOCH + 1,
    }, why.chain[1].on[1])
    node:suspend("/main")
    node:advance("1h")
    assert.are.equal(1, #seen)
    node:resume("/main")
    node:terminate("/main")
    node:advance("1h")
    assert.are.equal(2, #seen)
  end)
end)

modes.describe_once("an HTTP call", function(deploy)
  for message, request in pairs {
    ["must begin with http"] = { url = "file:///etc/passwd" },
    ["lacks a host"] = { url = "http://" },
    ["the url is wrong"] = { url = "http://t.test:port/" },
    ["url must be a string"] = {},
    ["line break"] = { url = "http://t.test/", headers = { A = "1\r\nB: 2" } },
    ["no name for a header"] = { url = "http://t.test/", headers = { ["A: 1\r\nB"] = "2" } },
    ["no HTTP method"] = { url = "http://t.test/", method = "GET / HTTP/1.1\r\n" },
    ["one of body, json and form"] = { url = "http://t.test/", body = "", json = 1 },
    ["has no option"] = { url = "http://t.test/", header = {} },
    ["attempts must be"] = { url = "http://t.test/", retry = { attempts = 0 } },
    ["no list"] = { url = "http://t.test/", query = { a = { b = 1 } } },
  } do
    it("is a bad value that says: " .. message, function()
      local node = deploy [[ function main:run(request) return raised(self.http, self, request) end ]]
      local seen = script_answers(node, { {} })
      local err = node:main(request)
      assert.are.equal("bad_value", err.code)
      assert.matches(message, err.message, 1, true)
      assert.are.equal(0, #seen)
    end)
  end

  it("works in a memory-only instance, and not in a query", function()
    local node = deploy [[
      local quick = stemma.process("quick", { durable = false })
      function quick:run() return self:http { url = "http://t.test/" }.body end
      function main.query:peek() self:fetch { url = "http://t.test/" } end ]]
    script_answers(node, { { status = 500 }, { body = "yes" } })
    assert.are.equal("yes", node:start("quick", nil, { wait = true }))
    assert.matches("a query cannot", node:error_of("query", node:start("/main"), "peek").message)
  end)

  it("fails with the error of the function that answers it", function()
    local node = deploy(FETCHER)
    for _, method in ipairs { "list", "close" } do
      node:answer_http(function() node[method](node) end)
      local err = node:error_of("result", node:start("main", { url = "http://t.test/" }))
      assert.matches("answer_http raises: .*in the middle of an operation", err.message)
    end
  end)

  it("is answered by a function that can read the clock", function()
    local node, times = deploy(FETCHER), {}
    local start = node:now()
    node:answer_http(function() times[#times + 1] = node:now() - start end)
    node:start("main", { url = "http://t.test/" })
    node:advance { at = start + 4 }
    assert.are.same({ 0, 1, 3 }, times)
    assert.are.equal(start + 4, node:now())
    assert.are.equal("bad_value", node:error_of("advance", { at = start }).code)
  end)
end)
