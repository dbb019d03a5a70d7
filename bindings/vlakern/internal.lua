-- The C functions that only the library calls, kept out of the public table.
local vk = require "vlakern.core"

local internal = vk.internal
vk.internal = nil

return internal
