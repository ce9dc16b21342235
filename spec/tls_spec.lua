-- TLS with real clients, all on loopback.
local authority = require "spec.support.authority"
local client = require "stemma.client"
local files = require "spec.support.files"
local postgresql = require "spec.support.postgresql"
local program = require "spec.support.program"
local shell = require "spec.support.shell"
local socket = require "socket"
local stemma = require "stemma"
local stomp = require "spec.support.stomp"
local testing = require "stemma.testing"

local ECHO = [[
  local echo = require("stemma").process("echo", { on_demand = true })
  function echo.on:say(text) return text end ]]

local ca, pair
lazy_setup(function()
  ca = authority.new()
  pair = ca:issue("first")
end)
lazy_teardown(function() local _ <close> = ca end)

local function serve(own, more)
  return stomp.serve { source = ECHO, config = authority.setting(own) .. (more or "") }
end

local function curl(...) return shell.run { "curl", "-sS", "--noproxy", "*", ... } end
local function connect(secure) return client.connect(secure.url, secure.token, { ca_file = ca.file }) end
local function addresses(secure) return { "127.0.0.1:" .. secure.port, stomp.address(secure) } end

local function shake(address, ...)
  return shell.run { "openssl", "s_client", "-connect", address, "-CAfile", ca.file, "-verify_return_error", ... }
end

describe("a server with TLS #threads", function()
  local secure
  lazy_setup(function() secure = serve(pair) end)
  lazy_teardown(function() local _ <close> = secure end)

  it("serves operations and the portal to curl", function()
    assert.matches("^https://", secure.url)
    local bearer, say = "Authorization: Bearer " .. secure.token, secure.url .. "/v1/call/echo/say"
    assert.are.equal('"hi"', curl("--cacert", ca.file, "-H", bearer, "--json", '"hi"', say).out)
    assert.matches("<title>", curl("--cacert", ca.file, secure.url).out)
    local large = "@" .. ca.folder:write("large", ("x"):rep(4 << 20))
    assert.matches("refused", curl("--cacert", ca.file, "-HExpect:", "--json", large, say).out)
  end)

  it("serves the Lua client, also with large values", function()
    local remote <close> = connect(secure)
    for _, size in ipairs { 1, 16384, 40000, 8 << 20 } do
      local text = ("x"):rep(size)
      assert.is_true(text == remote:call("/echo", "say", text))
    end
  end)

  it("carries large STOMP messages both ways", function()
    local port = stomp.address(secure):match("%d+$")
    local done = shell.run { stomp.PYTHON, "-c", [[if True:
      import queue, stomp, sys
      place, bodies = [("127.0.0.1", int(sys.argv[1]))], queue.Queue()
      link, listener = stomp.Connection12(place), stomp.ConnectionListener()
      listener.on_message = lambda frame: bodies.put(frame.body)
      link.set_listener("spec", listener)
      link.set_ssl(place, ca_certs=sys.argv[2])
      link.connect("spec", sys.argv[3], wait=True)
      sent = [letter * 300000 for letter in "abc"]
      for body in sent: link.send("/queue/large", body, receipt=body[0])
      link.subscribe("/queue/large", "s")
      print([bodies.get(timeout=30) for _ in sent] == sent)]], port, ca.file, secure.token }
    assert.are.equal("True\n", done.out, done.err)
  end)

  it("serves the command line and the REPL, which name its authority by an option or a variable", function()
    assert.are.equal("1\n", secure:run { "call", "/echo", "say", "1", "--ca-file", ca.file }.out)
    assert.are.equal("2\n", secure:run { "call", "/echo", "say", "2", env = { "STEMMA_CA_FILE=" .. ca.file } }.out)
    assert.matches("3", secure:run { "repl", "--ca-file", ca.file, input = 'call("/echo", "say", 3)' }.out)
  end)

  it("is not believed without its authority, or under another name", function()
    local other <close> = authority.new()
    for _, case in ipairs {
      { "unavailable", "cannot trust .*STEMMA_CA_FILE", secure.url },
      { "unavailable", "cannot trust", secure.url, other.file },
      { "unavailable", "cannot trust .*localhost", "https://localhost:" .. secure.port, ca.file },
      { "bad_value", "CA file .*missing", secure.url, ca.file .. ".missing" },
      { "unavailable", "takes only TLS", "http://127.0.0.1:" .. secure.port },
    } do
      local remote <close> = client.connect(case[3], secure.token, { ca_file = case[4] })
      local _, err = pcall(remote.start, remote, "/echo:never")
      assert.are.equal(case[1], err.code, err.message)
      assert.matches(case[2], err.message)
    end
    assert.are.equal(1, secure:run { "inspect", "/echo:never", "--ca-file", ca.file }.status)
    assert.matches("cafile", select(2, pcall(client.connect, secure.url, secure.token, { cafile = ca.file })).message)
  end)

  it("tells a client that speaks in the plain what is wrong", function()
    assert.matches('use https://"}}426$', curl("-w", "%{http_code}", "http://127.0.0.1:" .. secure.port).out)
    local session = stomp.dial(secure)
    session:send("CONNECT", { passcode = secure.token })
    assert.matches("only TLS", select(2, session:failure()).headers.message)
  end)

  it("takes TLS 1.2 and 1.3, and nothing older", function()
    for _, address in ipairs(addresses(secure)) do
      assert.matches("New, TLSv1.2", shake(address, "-tls1_2").out)
      assert.matches("New, TLSv1.3", shake(address, "-tls1_3").out)
      local old = shake(address, "-tls1_1", "-cipher", "ALL:@SECLEVEL=0")
      assert.matches("written [1-9]%d+ bytes.*Cipher is %(NONE%)", old.out)
    end
  end)
end)

describe("a handshake that never finishes #threads", function()
  local function stall(secure)
    local sockets = {}
    for _, address in ipairs(addresses(secure)) do
      for _, start in ipairs { "", "\22\3\1", "\22\3\1\1\0\1\0\0" } do
        sockets[#sockets + 1] = assert(socket.connect(address:match("(.*):(.*)")))
        sockets[#sockets]:settimeout(30)
        sockets[#sockets]:send(start)
      end
    end
    return sockets
  end

  local function assert_closed(sockets)
    for _, each in ipairs(sockets) do
      assert.are_not.equal("timeout", (select(2, each:receive("*a"))))
      each:close()
    end
  end

  it("is dropped in time, and does not keep the server busy meanwhile", function()
    local secure <close> = serve(pair, "client_timeout = '300ms'")
    local function cpu() return files.read("/proc/" .. secure.job.pid .. "/schedstat"):match("^%d+") / 1e9 end
    local before, began = cpu(), socket.gettime()
    assert_closed(stall(secure))
    assert.is_true(cpu() - before < (socket.gettime() - began) / 5)
  end)

  it("holds up neither other clients nor a stop", function()
    local secure <close> = serve(pair, "client_timeout = '1h'; stop_timeout = '1h'; connections = 8")
    local sockets = {}
    for i = 1, 5 do sockets[i] = stall(secure) end
    assert.are.equal(1, connect(secure):call("/echo", "say", 1))
    assert.are.equal(0, shake(stomp.address(secure)).status)
    assert.are.equal(0, secure:stop())
    for _, some in ipairs(sockets) do assert_closed(some) end
  end)
end)

describe("the files of a certificate", function()
  it("are refused at the start, with the file and the cause", function()
    local locked, old = ca.folder.path .. "/locked", ca:issue("old", -1)
    authority.openssl("pkey", "-in", pair.key, "-out", locked, "-aes128", "-passout", "pass:sesame")
    authority.openssl("ec", "-in", pair.key, "-out", locked .. "1", "-aes128", "-passout", "pass:sesame")
    for _, case in ipairs {
      { 'certificate ".*gone": it cannot be read: No such file', pair.certificate .. ".gone", pair.key },
      { "key .* cannot be read: Is a directory", pair.certificate, ca.folder.path },
      { "holds no certificate", pair.key, pair.certificate },
      { "holds no private key", pair.certificate, pair.certificate },
      { 'old.key": it does not match', pair.certificate, old.key },
      { 'old.pem": it expired at 2', old.certificate, old.key },
      { "protected by a password", pair.certificate, locked },
      { "protected by a password", pair.certificate, locked .. "1" },
      { "tls: expected { certificate = FILE, key = FILE }", config = "tls = { key = 'k' }" },
      { "tls: expected { certificate", config = "tls = true" },
      { 'unknown setting "cert"', config = "tls = { cert = 'c' }" },
    } do
      local config = case.config or authority.setting { certificate = case[2], key = case[3] }
      local data = ca.folder.path .. "/data"
      local done = program.run {
        "serve", "--config", ca.folder:write("config.lua", config), "--data", data, "--listen", "127.0.0.1:0",
      }
      assert.are.equal(2, done.status)
      assert.matches("^stemma: bad_value: [^\n]*" .. case[1] .. "[^\n]*\n$", done.err)
      assert.is_nil(io.open(data))
    end
  end)

  it("may be one, with a chain, as an editor has saved it", function()
    local text = files.read(pair.certificate) .. files.read(ca.file) .. files.read(pair.key)
    local both = ca.folder:write("tout en ün.pem", "\u{FEFF}" .. text:gsub("\n", "\r\n"))
    local secure <close> = serve { certificate = both, key = both }
    assert.matches("\n 1 s:", shake(stomp.address(secure)).out)
  end)

  it("stand in for --plaintext beyond loopback", function()
    local secure <close> = serve(pair)
    local done = program.run {
      "serve", "--config", secure.folder.path .. "/config.lua", "--data", secure.folder.path .. "/other",
      "--listen", "0.0.0.0:" .. secure.port, "--stomp", "0.0.0.0:" .. secure.port,
    }
    assert.matches("Address already in use", done.err) -- So it was allowed, and yet nothing is open to the world.
  end)

  it("are read again on SIGHUP, unless they are wrong, and connections go on #threads", function()
    local own = ca:issue("own")
    local secure <close> = serve(own)
    local remote <close> = connect(secure)
    local function assert_serves(name)
      for _, address in ipairs(addresses(secure)) do assert.matches("subject=CN ?= ?" .. name, shake(address).out) end
      assert.are.equal(name, remote:call("/echo", "say", name))
    end
    assert_serves("own")
    local renewed = ca:issue("renewed", 90)
    assert(os.rename(renewed.certificate, own.certificate))
    secure:signal("HUP")
    assert.matches("does not match", secure:logged("kept the old certificate").fields.cause)
    assert_serves("own")
    assert(os.rename(renewed.key, own.key))
    secure:signal("HUP")
    local expires = secure:logged("reloaded the certificate").fields.expires
    assert.is_true(expires > secure:logged("listening").fields.certificate_expires)
    assert_serves("renewed")
  end)
end)

describe("a PostgreSQL database #slow", function()
  it("is reached over TLS as its URL says", function()
    local pg <close> = postgresql.start()
    for name, file in pairs { ["server.crt"] = pair.certificate, ["server.key"] = pair.key } do
      local copy = pg.folder:write(name, files.read(file))
      shell.run { "chown", "--reference", pg.folder.path, copy }
      shell.run { "chmod", "600", copy }
    end
    pg:sql("one", "alter system set ssl = on")
    pg:kill()
    pg:start()
    local other <close> = authority.new()
    local function url(root) return (pg:url("one"):gsub("disable", "verify-full&sslrootcert=" .. root)) end
    local databases = { plain = pg:url("one"), checked = url(ca.file), wrong = url(other.file) }
    local node <close> = testing.new { databases = databases }
    node:deploy { ["probe.lua"] = [[
      local probe = require("stemma").process("probe")
      function probe:run(database)
        return self:transact(function(tx)
          local text = ("x"):rep(1 << 20)
          assert(tx:query(database, "select $1::text as text", text)[1].text == text)
          return tx:query(database, "select ssl from pg_stat_ssl where pid = pg_backend_pid()")[1].ssl
        end)
      end ]] }
    assert.is_false(node:start("probe", "plain", { wait = true }))
    assert.is_true(node:start("probe", "checked", { wait = true }))
    assert.matches("certificate verify failed", stemma.json.encode(node:why(node:start("probe", "wrong"))))
  end)
end)
