-- How layers print. A packed layer is opaque, so what it was made from is noted as it is made.
local vk = require "vlakern.core"
local listing = require "vlakern.repl.listing"

local rows_of = setmetatable({}, {__mode = "k"})
local pack = vk.nn.layer

local function describe(layer) return listing.text("layer", rows_of[layer] or {}) end

---@param spec vlakern.LayerSpec
---@return vlakern.Layer
local function pack_and_note(spec, ...)
   local layer, rows = pack(spec, ...), {}
   local first = vk.is_tensor(spec.weight) and spec.weight or spec.weight[1]
   for _, row in ipairs(listing.rows(spec)) do
      if row.count then row[3], row[4] = spec.dtype or first:dtype(), spec.device or first:device() end
      if row[1] ~= "dtype" and row[1] ~= "device" and row[2] ~= "false" then rows[#rows + 1] = row end
   end
   rows_of[layer], getmetatable(layer).__tostring = rows, describe
   return layer
end

vk.nn.layer = pack_and_note
