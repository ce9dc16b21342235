std = "lua54"
max_line_length = 110
self = false -- A handler is a method whether or not it uses `self`.

files["**/*_spec.lua"] = { std = "+busted" }
files["spec"] = { std = "+busted" }
