std = "lua54"
self = false -- A handler is a method whether or not it uses `self`.

files["**/*_spec.lua"] = { std = "+busted" }
files["spec"] = { std = "+busted" }
files["bindings/host/types"] = { unused_args = false, ignore = { "241" } } -- Declarations have no bodies.
files["spec/simulation"] = { read_globals = { "sim" } }
