-- A private certificate authority in a folder of its own: `local ca <close> = authority.new()`.
local files = require "spec.support.files"
local shell = require "spec.support.shell"

local authority = {}

local NEW_KEY = { "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes" }

---@param ... string|number The arguments of `openssl`, which must succeed.
function authority.openssl(...)
  local done = shell.run { "openssl", ... }
  assert(done.status == 0, done.err)
end

---@class spec.Authority
---@field folder spec.Folder
---@field file string Its own certificate.
local Authority = {}
Authority.__index = Authority

function Authority:__close() local _ <close> = self.folder end

---Makes a server's key, and a certificate for it that is good for 127.0.0.1 and no name.
---@param name string Of the files, and the subject.
---@param days? integer -1 makes one that has expired.
---@return { certificate: string, key: string }
function Authority:issue(name, days)
  local base = self.folder.path .. "/" .. name
  authority.openssl("req", "-keyout", base .. ".key", "-out", base .. ".csr", "-subj", "/CN=" .. name,
    "-addext", "subjectAltName=IP:127.0.0.1", table.unpack(NEW_KEY))
  authority.openssl("x509", "-req", "-in", base .. ".csr", "-out", base .. ".pem", "-days", days or 1,
    "-CA", self.file, "-CAkey", self.file .. ".key", "-copy_extensions", "copy")
  return { certificate = base .. ".pem", key = base .. ".key" }
end

---@param pair { certificate: string, key: string }
---@return string line For a config file.
function authority.setting(pair)
  return ("tls = { certificate = %q, key = %q }\n"):format(pair.certificate, pair.key)
end

---@return spec.Authority
function authority.new()
  local folder = files.scratch()
  local file = folder.path .. "/authority"
  authority.openssl("req", "-x509", "-keyout", file .. ".key", "-out", file, "-subj", "/CN=" .. folder.path:sub(-6),
    table.unpack(NEW_KEY))
  return setmetatable({ folder = folder, file = file }, Authority)
end

return authority
