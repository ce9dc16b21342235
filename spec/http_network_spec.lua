-- HTTP calls to real servers, all on loopback.
local authority = require "spec.support.authority"
local files = require "spec.support.files"
local program = require "spec.support.program"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local socket = require "socket"
local stemma = require "stemma"
local testing = require "stemma.testing"
local web = require "spec.support.web"

local SECRET = 'sk/live "9f2c"+x'
local SOURCE = [[
  local stemma = require "stemma"
  local key = stemma.secret("KEY")
  local main = stemma.process("main")
  function main:run(request)
    local place = request.secret
    request.secret = nil
    request.url = request.url or stemma.secret("HOOK", request.body .. "/%s?do=404")
    if place then request[place] = { token = key, plain = "1" } end
    if tostring(request.url):find("gzip") then request.headers["Accept-Encoding"] = "gzip" end
    return select(2, pcall(self.http, self, request))
  end ]]

local function open(settings)
  local node = testing.new(settings)
  node:deploy { ["main.lua"] = SOURCE }
  return node
end

local function call(node, request) return node:start("main", request, { wait = true }) end

describe("an HTTP call over the network #threads", function()
  local site, node
  local secrets = { KEY = SECRET, HOOK = "T0/B0", PASSWORD = "open" }
  before_each(function() site, node = web.start(), open { workers = 2, secrets = secrets } end)
  after_each(function()
    local _ <close> = site
    node:close()
  end)

  it("sends any bytes, a form, or no body", function()
    local response = call(node, { url = site.url .. "/a", body = "a\0b", headers = { ["Content-Length"] = 1 } })
    assert.are.same({ 200, { count = 1 }, "a, b" }, { response.status, response.json, response.headers["x-twice"] })
    call(node, { url = site.url .. "/a", form = { name = "A & b" } })
    assert.are.equal("", call(node, { url = site.url .. "/a", method = "HEAD" }).body)
    local seen = site:seen()
    assert.are.same({ "POST", "a\0b", "name=A%20%26%20b" }, { seen[1].method, seen[1].body, seen[2].body })
    assert.are.equal("application/x-www-form-urlencoded", seen[2].headers["content-type"])
  end)

  it("never repeats a POST on a connection that was used before and is dropped", function()
    call(node, { url = site.url .. "/warm" })
    assert.are.equal("unknown_outcome", call(node, { method = "POST", url = site.url .. "/a?do=drop,200" }).code)
    assert.are.equal(1, #site:seen("/a"))
    assert.are.equal(3, call(node, { url = site.url .. "/b?do=drop,503,200" }).json.count)
  end)

  it("takes an answer that is cut off in its headers for lost", function()
    assert.are.equal("unknown_outcome", call(node, { method = "POST", url = site.url .. "/a?do=cut" }).code)
    assert.are.same({ count = 2 }, call(node, { url = site.url .. "/b?do=cut,200" }).json)
  end)

  it("joins the lines of a folded header", function()
    local response = call(node, { url = site.url .. "/a?do=fold" })
    assert.are.same({ link = "a, c; d at=http://e", other = "b" }, response.headers)
  end)

  it("names no port when a redirect leads to a file", function()
    assert.are.equal("GET request: the URL of a redirect is neither http nor https",
      call(node, { url = site.url .. "/a?do=302&location=file:///none" }).message)
  end)

  it("unpacks an answer that was asked for compressed, and finds a secret in it", function()
    assert.are.same({ "[secret KEY]" }, call(node, { url = site.url .. "/a?do=gzip", secret = "headers" }).json)
  end)

  it("names the cause when a server hangs, is away, redirects for ever or answers endlessly", function()
    local away = assert(socket.tcp())
    assert(away:bind("127.0.0.1", 0))
    for _, case in ipairs {
      { "timeout", "timed out", { url = site.url .. "/a?do=hang", timeout = "50ms", retry = { attempts = 2 } } },
      { "unknown_outcome", "timed out", { url = site.url .. "/b?do=hang", timeout = "200ms", body = "" } },
      { "unavailable", "connect", { url = "http://127.0.0.1:" .. select(2, away:getsockname()), body = "" } },
      { "limit", "10 redirects", { url = site.url .. "/c?do=302&location=again" } },
      { "limit", "larger than", { url = site.url .. "/d?do=endless" } },
      { "limit", "too long", { url = site.url .. "/d?do=wide" } },
      { "refused", "neither http", { url = site.url .. "/e?do=302&location=file:///nothing" } },
    } do
      local err = call(node, case[3])
      assert.are.equal(case[1], err.code, err.message)
      assert.matches(case[2], err.message)
    end
    away:close()
  end)

  it("fills a secret in, and takes it out of an answer that repeats it", function()
    for _, place in ipairs { "headers", "query", "form", "json" } do
      local response = call(node, { url = site.url .. "/" .. place .. "?do=echo", secret = place })
      assert.matches("[secret KEY]", response.body, 1, true)
      assert.not_matches("9f2c", response.body)
    end
    assert.are.equal(SECRET, site:seen("/headers")[1].headers.token)
    assert.are.equal(SECRET, site:seen("/query")[1].query.token)
    assert.are.equal("plain=1&token=sk%2Flive%20%229f2c%22%2Bx", site:seen("/form")[1].body)
    assert.are.same({ plain = "1", token = SECRET }, stemma.json.decode(site:seen("/json")[1].body))
    node:answer_http(function() return { body = [[{"key":"sk\/live \u00229f2c\"+x"}]] } end)
    assert.are.same({ key = "[secret KEY]" }, call(node, { url = site.url, secret = "headers" }).json)
  end)

  it("finds a secret however much of it is escaped for a URL", function()
    for _, echo in ipairs { "sk/live%20%229f2c%22%2Bx", "sk%2flive+%229f2c%22%2bx", 'sk/live%20"9f2c"+x' } do
      node:answer_http(function() return { body = "%sk/" .. echo .. "%2", headers = { link = echo } } end)
      local response = call(node, { url = site.url, secret = "headers" })
      assert.are.same({ "%sk/[secret KEY]%2", "[secret KEY]" }, { response.body, response.headers.link })
    end
  end)

  it("keeps a secret URL out of its error and history", function()
    local path = node:start("main", { body = site.url })
    assert.are.equal(404, node:result(path).response.status)
    assert.are.equal(1, #site:seen("/T0/B0"))
    assert.not_matches("T0/B0", stemma.json.encode { node:result(path), node:history(path) })
  end)

  it("finds a secret that has left as the password of its URL", function()
    node:deploy { ["login.lua"] = [[
      local stemma = require "stemma"
      local login = stemma.process("login")
      function login:run(url) return self:http { url = stemma.secret("PASSWORD", url) }.body end ]] }
    local body = node:start("login", "http://ada:%s@127.0.0.1:" .. site.port .. "/a?do=echo", { wait = true })
    assert.are.equal("Basic YWRhOm9wZW4=", site:seen()[1].headers.authorization)
    assert.matches("Basic [secret PASSWORD]", body, 1, true)
  end)

  it("raises not_found for a secret that is not set", function()
    local bare <close> = open()
    local err = call(bare, { url = site.url, secret = "headers" })
    assert.are.equal("not_found", err.code)
    assert.matches("STEMMA_SECRET_KEY", err.message)
    assert.are.same({}, site:seen())
  end)

  it("takes a secret along a redirect only within its origin", function()
    local other <close> = web.start()
    call(node, { url = site.url .. "/a?do=302&location=/b", secret = "headers" })
    assert.are.equal(SECRET, site:seen("/b")[1].headers.token)
    call(node, { url = site.url .. "/a?do=303&location=" .. other.url .. "/c", secret = "headers", body = "x" })
    local seen = other:seen()[1]
    assert.are.same({ "GET", "", "1" }, { seen.method, seen.body, seen.headers.plain, seen.headers.token })
    local err = call(node, { url = site.url .. "/a?do=307&location=" .. other.url, secret = "form" })
    assert.are.equal("refused", err.code)
    assert.are.equal(1, #other:seen())
  end)

  it("goes only where http.allow says, also by a name or a redirect", function()
    local other <close> = web.start()
    local narrow <close> = open { http = { allow = { "127.0.0.1:" .. site.port } } }
    assert.are.equal(200, call(narrow, { url = "http://localhost:" .. site.port }).status)
    assert.are.equal("refused", call(narrow, { url = other.url }).code)
    assert.are.equal("refused", call(narrow, { url = site.url .. "/a?do=302&location=" .. other.url }).code)
    local elsewhere <close> = open { http = { allow = { "127.0.0.2" } } }
    assert.are.equal("refused", call(elsewhere, { url = "http://localhost:" .. other.port }).code)
    assert.are.same({}, other:seen())
  end)

  it("waits its turn for a busy host, and lets other hosts go ahead", function()
    local other <close> = web.start()
    local few <close> = open { virtual_time = false, http = { per_host = 2 } }
    for _ = 1, 5 do few:start("main", { url = site.url .. "/a?do=hang" }) end
    server.eventually(function() return #site:seen() >= 2 end)
    assert.are.equal(200, call(few, { url = other.url }).status)
    assert.are.equal(2, #site:seen())
    few:crash()
  end)

  it("keeps nothing of one call for the next", function()
    call(node, { url = site.url:gsub("//", "//ada:open@") .. "/first" })
    for _, request in ipairs { { body = "x" }, {}, { method = "HEAD" }, { method = "PUT" }, { method = "DELETE" } } do
      request.url = site.url .. "/a"
      assert.are.equal(request.method == "HEAD", call(node, request).body == "")
    end
    local seen = {}
    for i, request in ipairs(site:seen()) do
      local headers = request.headers
      seen[i] = { request.method, headers["content-length"], headers.authorization }
    end
    assert.are.same({
      { "GET", nil, "Basic YWRhOm9wZW4=" }, { "POST", "1" }, { "GET" }, { "HEAD" }, { "PUT", "0" }, { "DELETE" },
    }, seen)
    for _ = 1, 2 do call(node, { url = site.url .. "/b?do=302&location=/c" }) end
    assert.are.same({ 2, 2 }, { #site:seen("/b"), #site:seen("/c") })
  end)

  it("checks certificates, and speaks HTTP/2 to a server that offers it", function()
    local ca <close> = authority.new()
    local pair = ca:issue("site")
    local secure <close> = shell.start { "node", "-e", [[
      const [cert, key] = process.argv.slice(1).map((name) => fs.readFileSync(name));
      const site = http2.createSecureServer({ cert, key }, (request, response) => request.pipe(response));
      site.listen(0, "127.0.0.1", () => console.log(String(site.address().port)));]], pair.certificate, pair.key }
    local port = assert(tonumber(secure:line()))
    assert.matches("certificate", call(node, { url = "https://127.0.0.1:" .. port }).message)
    local trusting <close> = open { http = { ca_file = ca.file } }
    for _, size in ipairs { 0, 10, 20000, 300000, 10 } do
      local body = ("x"):rep(size)
      assert.is_true(body == call(trusting, { url = "https://127.0.0.1:" .. port, body = body }).body)
    end
    assert.matches("certificate", call(trusting, { url = "https://localhost:" .. port }).message)
  end)

  it("is sent before `stemma run` ends, although nothing awaits it", function()
    local source = files.edit(SOURCE, "self.http", "self.fetch"):gsub("return select", "select")
    local input = stemma.json.encode { url = site.url }
    local done = program.run { "run", site.folder:write("main.lua", source), "main", input }
    assert.are.same({ 0, 1 }, { done.status, #site:seen() })
  end)

  it("is set up by the config of `stemma run`", function()
    local done = program.run {
      "run", site.folder:write("main.lua", SOURCE), "main", stemma.json.encode { url = site.url, secret = "headers" },
      "--config", site.folder:write("config.lua", "secrets = { KEY = 'from the file' }"),
    }
    assert.are.equal(0, done.status, done.err)
    assert.are.equal("from the file", site:seen()[1].headers.token)
  end)
end)

describe("an HTTP call that waits its turn #threads", function()
  local site, node, listener, held

  -- The only place at a host of the spec's own is taken by /main:first, until `answer`.
  local function accept()
    held = assert(listener:accept())
    held:settimeout(30)
    local target = assert(held:receive()):match("^%S+ (%S+)")
    repeat until held:receive() == ""
    return target
  end
  local function answer()
    held:send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
    held:close()
  end
  local function url(name) return ("http://127.0.0.1:%d/%s"):format(select(2, listener:getsockname()), name) end
  local function start(name, method) return node:start("/main:" .. name, { url = url(name), method = method }) end
  -- Once a later call elsewhere is answered and stored, so is all that became of the earlier ones.
  local function catch_up() assert.are.equal(200, call(node, { url = site.url }).status) end

  before_each(function()
    site, node = web.start(), open { virtual_time = false, workers = 2, http = { per_host = 1 } }
    listener = assert(socket.bind("127.0.0.1", 0))
    listener:settimeout(30)
    start("first", "POST")
    assert.are.equal("/first", accept())
  end)
  after_each(function()
    local _ <close> = site
    listener:close()
    held:close()
    node:close()
  end)

  it("is sent after a crash, although it is a POST, unless its turn had come", function()
    start("second", "POST")
    start("third", "POST")
    catch_up()
    assert.are.equal("running", node:inspect("/main:third").status)
    answer()
    assert.are.equal("/second", accept())
    node:crash()
    node:restart()
    held:close()
    assert.are.equal("/third", accept())
    answer()
    assert.are.equal(200, node:result("/main:third").status)
    assert.are.equal("unknown_outcome", node:result("/main:second").code)
    assert.not_matches('"try":2', stemma.json.encode(node:history("/main:third")))
  end)

  it("is never sent once its instance is terminated", function()
    for _, method in ipairs { "POST", "GET" } do node:terminate(start(method, method)) end
    start("last", "POST")
    catch_up()
    answer()
    assert.are.equal("/last", accept())
  end)

  it("is sent although its instance has completed", function()
    node:deploy { ["hook.lua"] = [[
      local hook = require("stemma").process("hook", { keep = 0 })
      function hook:run(url)
        self:fetch { method = "POST", url = url }
        self:sleep("20ms")
      end ]] }
    node:start("hook", url("hook"), { wait = true })
    answer()
    assert.are.equal("/hook", accept())
  end)
end)

describe("a server that makes HTTP calls", function()
  it("leaves no POST in doubt when it is stopped in good order", function()
    local site <close> = web.start()
    local shop <close> = server.start { config = "http = { per_host = 4 }", source = [[
      local payer = require("stemma").process("payer")
      function payer:run(url)
        local count = 0
        repeat
          count = count + 1
          self:http { method = "POST", url = url .. self.path }
        until self.state.enough
        return count
      end
      function payer.on:enough() self.state.enough = true end ]] }
    local payers = 8
    for id = 1, payers do shop:client():start("/payer:" .. id, site.url) end
    assert.are.equal(0, shop:stop())
    shop:start()
    local client = shop:client()
    for id = 1, payers do
      local path = "/payer:" .. id
      client:send(path, "enough")
      assert.are.equal(client:result(path), #site:seen(path))
    end
  end)

  it("goes on with the others while the look-up of a name hangs #slow", function()
    local site <close> = web.start()
    local library = site.folder.path .. "/resolver.so"
    assert.are.equal(0, shell.run { "cc", "-shared", "-fPIC", "-o", library, "spec/fixtures/slow_resolver.c" }.status)
    local shop <close> = server.start { under = { "LD_PRELOAD=" .. library }, source = SOURCE }
    local function ask(request) return shop:client():start("main", request, { wait = "20s" }) end
    assert.are.equal("timeout", ask { url = "http://slow.test/", timeout = "50ms", retry = { attempts = 2 } }.code)
    assert.are.equal(200, ask { url = site.url }.status)
  end)
end)

describe("the judge of addresses", function()
  it("refuses link-local ones in every spelling, whatever is allowed", function()
    for _, address in ipairs {
      "169.254.0.1", "169.254.255.255", "fe80::1", "febf::1", "::ffff:169.254.1.1", "::169.254.1.1",
      "64:ff9b::169.254.1.1", "2002:a9fe:101::", "fd00:ec2::254",
    } do
      assert.is_false(testing.allows(nil, "a.test", 80, address), address)
      assert.is_false(testing.allows({ "a.test", "::/0" }, "a.test", 80, address), address)
    end
    for _, address in ipairs { "169.253.255.255", "169.255.0.0", "127.0.0.1", "10.1.1.1", "::1", "fec0::1" } do
      assert.is_true(testing.allows(nil, "a.test", 80, address), address)
    end
  end)

  it("narrows by name, domain, port, address and range", function()
    local allow = { "Pay.test", "*.shop.test:443", "10.1.0.0/17", "[::1]:8080", "https://tls.test/" }
    for _, case in ipairs {
      { true, "pay.test", 1, "192.0.2.1" }, { false, "xpay.test", 1, "192.0.2.1" },
      { true, "a.b.shop.test", 443, "192.0.2.1" }, { false, "a.shop.test", 80, "192.0.2.1" },
      { false, "shop.test", 443, "192.0.2.1" }, { false, "myshop.test", 443, "192.0.2.1" },
      { true, "any.test", 1, "10.1.127.255" }, { false, "any.test", 1, "10.1.128.0" },
      { true, "any.test", 8080, "::1" }, { false, "any.test", 80, "::1" },
      { true, "tls.test", 443, "192.0.2.1" }, { false, "tls.test", 80, "192.0.2.1" },
    } do
      assert.are.equal(case[1], (testing.allows(allow, table.unpack(case, 2))), case[2] .. " " .. case[4])
    end
    assert.is_false(testing.allows({}, "a.test", 80, "192.0.2.1"))
    for _, rule in ipairs { "", "a b", "a.test:0", "10.0.0.0/33", "a.test/path", "*" } do
      assert.are.equal("bad_value", select(2, pcall(testing.new, { http = { allow = { rule } } })).code, rule)
    end
  end)
end)

describe("HTTP calls across kill -9 #slow", function()
  it("keep one key if idempotent, are never repeated if not, and leave no secret behind", function()
    local site <close> = web.start()
    local under, config = { "STEMMA_SECRET_KEY=kept-out-of-sight" }, "http = { per_host = 6 }"
    local shop <close> = server.start { under = under, config = config, source = [[
      local stemma = require "stemma"
      local payer = stemma.process("payer")
      function payer:run(url)
        local outcomes = {}
        for i = 1, 30 do
          local ok, answer = pcall(self.http, self, {
            method = "POST", url = ("%s/%s/%d"):format(url, self.id, i), idempotent = i % 2 == 0,
            query = { ["do"] = i % 3 == 0 and "drop,503,echo" or "echo" }, retry = { attempts = 9, backoff = "5ms" },
            headers = { Authorization = stemma.secret("KEY", "Bearer %s") },
          })
          outcomes[i] = ok and "paid" or answer.code
        end
        return outcomes
      end ]] }
    local payers, logs = 20, ""
    for id = 1, payers do shop:client():start("/payer:" .. id, site.url) end
    for kill = 1, 12 do
      server.eventually(function() return #site:seen() >= kill * 45 end)
      logs = logs .. files.read(shop.folder.path .. "/log")
      shop:restart()
    end
    local client, outcomes, tries, calls = shop:client(), {}, {}, {}
    for id = 1, payers do outcomes[id] = client:result("/payer:" .. id) end
    for _, request in ipairs(site:seen()) do
      local key = request.headers["idempotency-key"]
      assert.are.equal("Bearer kept-out-of-sight", request.headers.authorization)
      assert.are.equal(calls[key] or request.path, request.path)
      assert.are.equal(tries[request.path] and request.path, calls[key])
      calls[key], tries[request.path] = request.path, (tries[request.path] or 0) + 1
    end
    for id = 1, payers do
      for i, outcome in ipairs(outcomes[id]) do
        local count = tries[("/%d/%d"):format(id, i)] or 0
        assert.is_true(i % 2 == 0 or count <= 1)
        assert.is_true(outcome == "paid" and count > 0 or outcome == "unknown_outcome" and i % 2 == 1, outcome)
      end
    end
    logs = logs .. stemma.json.encode(client:history("/payer:1"))
    assert.matches("Bearer [secret KEY]", logs, 1, true)
    assert.not_matches("kept-out-of-sight", logs, 1, true)
    assert.are.equal(1, shell.run { "grep", "-rq", "kept-out-of-sight", shop.folder.path }.status)
  end)
end)
