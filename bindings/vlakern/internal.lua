-- The C functions that only the library calls, kept out of the public table.
local vk = require "vlakern.core"

---@type table<string, any>
local internal = rawget(vk, "internal")
rawset(vk, "internal", nil)
--- What each published function wraps, which is where its doc comment stands.
internal.bodies = setmetatable({}, {__mode = "k"})

return internal
