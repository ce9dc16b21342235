-- Each rate is the median of three runs, which take turns with the other side's.
local files = require "spec.support.files"
local postgresql = require "spec.support.postgresql"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local stemma = require "stemma"

local SECONDS, ACCOUNTS = assert(math.tointeger(arg[1]), "SECONDS must be a whole number"), 100000

local function rate_of(words, pattern)
  local done = shell.run(words)
  return (assert(done.status == 0 and tonumber(done.out:match(pattern)), done.out .. done.err))
end

local function stemma_rate(input, ...)
  input.seconds = SECONDS
  local json = stemma.json.encode(input)
  return rate_of({ shell.STEMMA, "run", "bench/effects/load.lua", "main", json, ... }, ".*")
end

local function synced_rate(input, ...)
  local folder <close> = files.scratch()
  return stemma_rate(input, "--data", folder.path, ...)
end

local function compare(title, ours, theirs)
  local own, other = {}, {}
  for i = 1, 3 do own[i], other[i] = ours(), theirs() end
  table.sort(own)
  table.sort(other)
  print(("%-54s %7.0f/s against %7.0f/s: %.2f"):format(title, own[2], other[2], own[2] / other[2]))
end

local function compare_sql()
  local pg <close> = postgresql.start(true)
  pg:sql("one", "create table accounts (id int primary key, balance bigint)")
  pg:sql("one", ("insert into accounts select generate_series(1, %d), 1000000; analyze"):format(ACCOUNTS))
  local script = pg.folder:write("move.sql", [[
    \set from random(1, :accounts)
    \set to random(1, :accounts)
    begin;
    update accounts set balance = balance - 1 where id = :from and balance >= 1;
    update accounts set balance = balance + 1 where id = :to;
    commit;]])
  for _, protocol in ipairs { "simple", "prepared" } do
    compare("transact, and pgbench -M " .. protocol, function()
      return synced_rate({ deed = "transact", accounts = ACCOUNTS }, "--database", "bank=" .. pg:url("one"))
    end, function()
      return rate_of({
        "pgbench", "-n", "-c64", "-j2", "-T", SECONDS, "-M", protocol, "-D", "accounts=" .. ACCOUNTS,
        "-f", script, pg:url("one"),
      }, "tps = ([%d.]+)")
    end)
  end
end

-- A server spends time on each header, so the others send those of `self:http`.
local HEADERS = { "Accept: */*", "Idempotency-Key: " .. ("0"):rep(32), "User-Agent: stemma/0.0.0" }

local function wrk_rate(url, headers)
  local words = { "wrk", "-t1", "-c64", "-d", SECONDS, url }
  for _, header in ipairs(headers) do table.move({ "-H", header }, 1, 2, #words + 1, words) end
  return rate_of(words, "Requests/sec:%s*([%d.]+)")
end

local function libcurl_rate(input)
  local folder <close> = files.scratch()
  local program = folder.path .. "/libcurl"
  local made = shell.run { "cc", "-O2", "-o", program, "bench/effects/libcurl.c", "-lcurl" }
  assert(made.status == 0, made.err)
  return rate_of({ program, input.url, SECONDS, table.unpack(HEADERS) }, ".*")
end

local function compare_http(title, url, rate, headers)
  compare(title, function() return rate { deed = "http", url = url } end,
    function() return wrk_rate(url, headers or HEADERS) end)
end

compare_sql()
do
  local small <close> = shell.start { "lua5.4", "spec/fixtures/web_server.lua" }
  local url = "http://127.0.0.1:" .. small:line() .. "/"
  compare_http("http, and wrk, on a small server in Lua", url, synced_rate)
  compare_http("the same, with wrk sending no header but Host", url, synced_rate, {})
  compare_http("the first, with the store in memory", url, stemma_rate)
  compare_http("libcurl alone, and wrk", url, libcurl_rate)
end
local quick <close> = server.start()
compare_http("http, and wrk, on a server in C", quick.url .. "/healthz", synced_rate)
