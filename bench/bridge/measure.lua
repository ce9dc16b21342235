-- Each rate is the median of three runs, each on two new stores.
local bridge = require "spec.support.bridge"
local server = require "spec.support.server"

local SECONDS, LOAD = assert(tonumber(arg[1]), "SECONDS must be a number"), "bench/bridge/load.lua"

local function rate(callers, sends)
  local far <close> = server.start { path = LOAD }
  local near <close> = server.start { path = LOAD, config = bridge.setting(far.url, far.token) }
  return near:client():start("/main", { callers = callers, sends = sends, seconds = SECONDS }, { wait = true })
end

for _, row in ipairs { { "calls, 1 caller", 1, 0 }, { "calls, 64 callers", 64, 0 }, { "sends, 8 senders", 8, 999 } } do
  local rates = {}
  for i = 1, 3 do rates[i] = rate(row[2], row[3]) end
  table.sort(rates)
  print(("%-18s %7.0f/s  (%.0f to %.0f)"):format(row[1], rates[2], rates[1], rates[3]))
end
