-- What a host shares with scripts: stemma.path, list, null, json and time.
return require("stemma.native").library
