-- How layers print. A packed layer is opaque, so what it was made from is noted as it is made. A model packs a
-- thousand and prints none, so the note is only its shapes.
local vk = require "vlakern.core"
local listing = require "vlakern.repl.listing"

local notes = setmetatable({}, {__mode = "k"})
local pack = vk.nn.layer

--- A copy of a spec, with `change(value)` in place of each tensor or shape.
---@param value any
---@param change function
---@return any
local function mapped(value, change)
   if vk.is_tensor(value) or type(value) == "table" and value.sizes then return change(value) end
   if type(value) ~= "table" then return value end
   local copy = {}
   for key, inner in next, value do copy[key] = mapped(inner, change) end
   return copy
end

local function shape_of(t) return {sizes = t:shape()} end
local function stand_in(shape) return vk.empty({}, {device = "cpu"}):expand(shape.sizes) end

local function describe(layer)
   local spec, rows = notes[layer] or {}, {}
   for _, row in ipairs(vk.scope(function() return listing.rows(mapped(spec, stand_in)) end)) do
      if row.count then row[3], row[4] = spec.dtype, spec.device end
      if row[1] ~= "dtype" and row[1] ~= "device" and row[2] ~= "false" then rows[#rows + 1] = row end
   end
   return listing.text("layer", rows)
end

---@param spec vlakern.LayerSpec
---@return vlakern.Layer
local function pack_and_note(spec, ...)
   local layer, note = pack(spec, ...), mapped(spec, shape_of)
   local first = vk.is_tensor(spec.weight) and spec.weight or spec.weight[1]
   note.dtype, note.device = spec.dtype or first:dtype(), spec.device or first:device()
   notes[layer], getmetatable(layer).__tostring = note, describe
   return layer
end

vk.nn.layer = pack_and_note
