-- Writes the inputs that a target starts from: lua5.4 seeds.lua TARGET FOLDER. Those that once found a fault stay.
local function at(seconds) return (">I6"):pack(seconds * 1000) end

local seeds = {
  path = { "/order:42/ship", "/user:a%2Fb/x:%", "/caf\u{e9}:\u{e9}%c3%A9 \255", "/a/b/c/d/e/f/g/h/i", "/_a.b-c:1:2" },
  time = {
    "1h30m", "1.5d 250ms", "86400", "16MiB", "-5", "1970-01-02\n+02:00\n\0\1",
    "2031-03-30T02:30:00.250+01:00\nEurope/Paris\n\0\1\0\0\0\0\0\0\0\1", "9999-12-31T23:59\nPacific/Apia\n",
    "0001-01-01T00:00:00Z\nAmerica/New_York\n\255\255", "2011-W52-4T10:00:00Z\nPacific/Apia\n\0\1",
  },
  cron = {
    "0 9 * * 1-5\nEurope/Paris\n" .. at(1900000000), "*/15 1-3 29,31 feb-mar SUN\nEurope/Dublin\n" .. at(1919293200),
    "@daily\nPacific/Apia\n" .. at(1325152800), "30 2 * * *\nAustralia/Lord_Howe\n" .. at(1917441000),
    "0 0 29 2 *\n\n" .. at(253370764800), "5-50/7 * * * 7\n-03:30\n",
  },
  selector = {
    [[region IN ('EU', 'it''s') AND amount NOT BETWEEN 1 AND 5e2]] .. '\n{"region": "EU", "amount": "700"}',
    [["content-type" LIKE 't_xt/%!%' ESCAPE '!' OR x IS NOT NULL]] .. '\n{"content-type": "text/a%"}',
    "-a * (b + 9223372036854775807) / c <> .5 OR NOT d = TRUE" .. '\n{"a": 1, "b": 2, "c": -1, "d": false}',
  },
  stomp = {
    "\2\0SEND\ndestination:/queue/a\\c\\n\\r\\\\\ncontent-length:3\n\na\0b\0", "\0\3CONNECT\r\nlogin: a \r\n\r\n\0",
    "\1\9\nSEND\na:1\na:2\nb:\n\nbody\0\nACK\n",
  },
  json = {
    '{"a": [1, -2.5e3, null, true], "b": {"a": null, "a": "\\u00e9\\ud83d\\ude00\\n"}, "": {}}',
    "\u{feff}[9223372036854775807, -0, 0.1, 1E400]", '[[[[]]], "\u{e9}\\u0000", false, 1e-320, -0.0]',
  },
  value = {
    "\x83\xa1a\x93\x01\xc0\xcb\x7f\xf8\0\0\0\0\0\0\x02\xc4\x02\xff\0\xc3\x80", "\x82\x01\xa1a\x02\x90",
    "\xdc\0\2\xd3\x80\0\0\0\0\0\0\0\xca\x3f\x80\0\0", "\xd4\0\1\0\x82\xa1a\xd4\0\1\xa1b\xd4\0\2\1\x92\1\xd4\0\2",
  },
  record = {
    "\x9b\xa2/a\2\7\1\xcf\1\2\3\4\5\6\7\8\1\0\0\0\0\xc4\1x", "\xc4\x0d\x9a\1\2\3\4\5\6\7\xd0\xff\xa1p\xa0",
    "\x9e\1\0\2\0\xa2/a\1\xa2/b\2\3\4\5\xa1n\xc4\1\1\xc4\0",
  },
  body = {
    "\x9b\0\1\0\3\4\1\5\0\0\0\0", "\x92\0\xce\xff\xff\xff\xff",
    "\x98\0\1\0\3\4\1" .. ("\xd3\x80\0\0\0\0\0\0\1"):rep(2),
  },
  pattern = {
    "(%a+)%s*=%s*(%d-)$\n%2=%1\nkey = 12", "%b()%f[%w]()[^%]a-c]?\n%0%%\n(a(b))x]", "^(.)%1[%-x]*\n\naa-x",
  },
}

local target, folder = ...
for i, seed in ipairs(assert(seeds[target], "the target has no seeds")) do
  local file <close> = assert(io.open(("%s/seed-%d"):format(folder, i), "wb"))
  assert(file:write(seed))
end
