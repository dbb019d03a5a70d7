-- How tensors print: as NumPy's arrays do.
local vk = require "vlakern.core"
local internal = require "vlakern.internal"

local MOST_SHOWN, EDGE, LINE_WIDTH = 1000, 3, 100
local OPENING = "tensor("

--- A copy on the CPU of the first and last EDGE entries of each long axis. Nothing else is read.
---@param t vlakern.Tensor
---@param axis integer
---@return vlakern.Tensor
local function corners(t, axis)
   if axis > t:dim() then return t:to "cpu" end
   local size = t:shape()[axis]
   if size <= 2 * EDGE then return corners(t, axis + 1) end
   local first, last = t:narrow(axis, 1, EDGE), t:narrow(axis, size - EDGE + 1, EDGE)
   return vk.cat({corners(first, axis + 1), corners(last, axis + 1)}, axis)
end

--- One format for all the values, with no more decimals than some value needs.
---@param values number[]
---@param most_decimals integer
---@return string
local function float_format(values, most_decimals)
   local finite, smallest, largest, all_whole = {}, math.huge, 0.0, true
   for _, value in ipairs(values) do
      local size = math.abs(value)
      if size > 0 and size < math.huge then
         finite[#finite + 1] = size
         smallest, largest, all_whole = math.min(smallest, size), math.max(largest, size), all_whole and size % 1 == 0
      end
   end
   local loses_digits = smallest < 1e-4 or largest / smallest > 1e3 and not all_whole
   local style = (largest >= 1e8 or loses_digits) and "e" or "f"
   local decimals = 0
   for _, size in ipairs(finite) do
      decimals = math.max(decimals, #("%." .. most_decimals .. style):format(size):match "%p(%d-)0*%f[e\0]")
   end
   return "%#." .. decimals .. style
end

--- The values as texts of one width.
---@param values any[]
---@param dtype string
---@return string[]
local function aligned_texts(values, dtype)
   local format = math.type(values[1]) == "float" and float_format(values, dtype == "float64" and 8 or 4) or "%s"
   local texts, width = {}, 0
   for i, value in ipairs(values) do
      texts[i] = value ~= value and "nan" or format:format(value)
      width = math.max(width, #texts[i])
   end
   for i, text in ipairs(texts) do texts[i] = (" "):rep(width - #text) .. text end
   return texts
end

---@param items string[]
---@param indent integer
---@param room integer for the items of a line
---@return string
local function wrapped(items, indent, room)
   local pieces, used = {items[1]}, #items[1]
   for i = 2, #items do
      local fits = used + 2 + #items[i] <= room
      pieces[i] = (fits and ", " or ",\n" .. (" "):rep(indent)) .. items[i]
      used = fits and used + 2 + #items[i] or #items[i]
   end
   return table.concat(pieces)
end

---@param t vlakern.Tensor with at least one element
---@return string
local function body(t)
   local shape, is_elided = t:shape(), t:numel() > MOST_SHOWN
   local shown = is_elided and corners(t, 1) or t
   local texts, taken = aligned_texts(shown:reshape {-1}:totable(), t:dtype()), 0
   local function block(axis)
      if axis > #shape then
         taken = taken + 1
         return texts[taken]
      end
      local items, indent = {}, #OPENING + axis
      for i = 1, shown:shape()[axis] do items[i] = block(axis + 1) end
      if #items < shape[axis] then table.insert(items, EDGE + 1, "...") end
      if axis == #shape then return "[" .. wrapped(items, indent, LINE_WIDTH - indent - #shape - 1) .. "]" end
      return "[" .. table.concat(items, "," .. ("\n"):rep(#shape - axis) .. (" "):rep(indent)) .. "]"
   end
   return block(1)
end

---@param t vlakern.Tensor
---@return string
local function describe(t)
   local freed_by = internal.freed_by(t)
   if freed_by then return ("%sfreed by %s)"):format(OPENING, freed_by) end
   local values = OPENING .. (t:numel() == 0 and "[]" or vk.scope(body, t)) .. ","
   local facts = ("shape=%s, dtype=%s, device=%s)"):format(t:shape(), t:dtype(), t:device())
   local fits = #values:match "[^\n]*$" + 1 + #facts <= LINE_WIDTH
   return values .. (fits and " " or "\n" .. (" "):rep(#OPENING)) .. facts
end

debug.getregistry()["vlakern.Tensor"].__tostring = describe
