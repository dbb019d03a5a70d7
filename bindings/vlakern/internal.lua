-- The C functions that only the library calls, kept out of the public table.
local vk = require "vlakern.core"

---@type table<string, function>
local internal = rawget(vk, "internal")
rawset(vk, "internal", nil)

return internal
