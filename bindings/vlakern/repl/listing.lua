-- Named values as a table of shapes.
local vk = require "vlakern.core"
local internal = require "vlakern.internal"

local listing = {}

local MOST_ROWS, DEEPEST, LONGEST_TEXT = 60, 8, 120

local function printable(value)
   return (tostring(value):sub(1, LONGEST_TEXT):gsub("%c", " "))
end

--- An order in which layer.2 comes before layer.10.
local function sort_key(name)
   return (name:gsub("%d+", function(digits) return ("0"):rep(20 - #digits) .. digits end))
end

---@class vlakern.listing.Row
---@field [integer] string the cells
---@field count integer? a tensor's elements
---@field key string? what it is sorted by

--- A row of cells for each value. The names of nested tables are joined by dots.
---@param values table
---@return vlakern.listing.Row[]
function listing.rows(values)
   local rows, seen = {}, {}
   local function visit(parent, prefix, depth)
      seen[parent] = true
      for key, value in next, parent do
         local name = prefix .. printable(key)
         if type(value) == "table" and not (getmetatable(value) or seen[value]) and next(value) and depth < DEEPEST then
            visit(value, name .. ".", depth + 1)
         elseif vk.is_tensor(value) and not internal.freed_by(value) then
            rows[#rows + 1] = {name, tostring(value:shape()), value:dtype(), value:device(), count = value:numel()}
         else
            rows[#rows + 1] = {name, printable(tostring(value):match "[^\n]*")}
         end
      end
   end
   visit(values, "", 1)
   for _, row in ipairs(rows) do row.key = sort_key(row[1]) end
   table.sort(rows, function(a, b) return a.key < b.key end)
   return rows
end

--- The rows in columns, under a line of totals. Of many, only the first and the last are shown.
---@param noun string
---@param rows vlakern.listing.Row[]
---@return string
function listing.text(noun, rows)
   local tensors, elements, shown, widths = 0, 0, {}, {0, 0, 0, 0}
   for i, row in ipairs(rows) do
      if row.count then tensors, elements = tensors + 1, elements + row.count end
      if i <= MOST_ROWS // 2 or i > #rows - MOST_ROWS // 2 then shown[#shown + 1] = row end
   end
   for _, row in ipairs(shown) do
      for column = 1, #row - 1 do widths[column] = math.max(widths[column], #row[column]) end
   end
   local grouped = tostring(elements):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^,", "")
   local lines = {("%s of %d tensor%s, %s elements"):format(noun, tensors, tensors == 1 and "" or "s", grouped)}
   for i, row in ipairs(shown) do
      local cells = {}
      for column, cell in ipairs(row) do cells[column] = cell .. (" "):rep(widths[column] - #cell) end
      lines[#lines + 1] = ("  " .. table.concat(cells, "  ")):gsub(" +$", "")
      if i == MOST_ROWS // 2 and #rows > #shown then lines[#lines + 1] = ("  ... %d more"):format(#rows - #shown) end
   end
   return table.concat(lines, "\n")
end

return listing
