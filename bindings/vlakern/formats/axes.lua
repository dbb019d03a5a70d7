-- The vectors among a table's columns, known by names such as qw, x_m, "p_RS_R_x" or "field.pose.position.x".
local axes = {}

local UNITS = {m = true, s = true, ns = true, us = true, ms = true, sec = true, secs = true, seconds = true,
   meters = true, metres = true}
local POSITIONS = {[""] = true, t = true, p = true, pt = true, point = true, points = true, coord = true}
-- The frames of maps, each in right-handed order.
local COMPASSES = {{"east", "north", "up"}, {"north", "east", "down"}, {"easting", "northing", "elevation"},
   {"easting", "northing", "height"}, {"easting", "northing", "altitude"}}

---@class vlakern.NamedVector the numbers of its columns
---@field stem string what their names share
---@field x integer
---@field y integer
---@field z integer
---@field w integer?

--- A name's words in lower case, less a unit at its end.
---@param name string
---@return string[]
local function words_of(name)
   local words = {}
   for word in name:lower():gmatch "%w+" do words[#words + 1] = word end
   if #words > 1 and UNITS[words[#words]] then words[#words] = nil end
   return words
end

--- A name in lower case, with no unit and nothing between its words.
---@param name string
---@return string
function axes.plain(name) return table.concat(words_of(name)) end

--- Those with x, y and z, each named once, in the order of their first columns.
---@param names string[]
---@return vlakern.NamedVector[]
function axes.vectors(names)
   local by_stem, found, whole = {}, {}, {}
   for column, name in ipairs(names) do
      local words = words_of(name)
      if #words > 1 and words[1]:find "^[wxyz]$" then table.insert(words, table.remove(words, 1)) end
      local stem, axis = table.concat(words):match "^(.*)([wxyz])$"
      if stem then
         if not by_stem[stem] then
            by_stem[stem] = {stem = stem}
            found[#found + 1] = by_stem[stem]
         end
         by_stem[stem].repeats, by_stem[stem][axis] = by_stem[stem].repeats or by_stem[stem][axis], column
      end
   end
   for _, vector in ipairs(found) do
      whole[#whole + 1] = vector.x and vector.y and vector.z and not vector.repeats and vector or nil
   end
   return whole
end

--- The first vector that is named like a place.
---@param names string[]
---@return vlakern.NamedVector?
function axes.position(names)
   for _, vector in ipairs(axes.vectors(names)) do
      local stem = vector.stem
      local is_place = POSITIONS[stem] or stem:find "position" or stem:find "trans" or stem:find "^pos$"
         or POSITIONS[words_of(names[vector.x])[1]]
      if is_place and not vector.w then return vector end
   end
   local columns = {}
   for column, name in ipairs(names) do columns[axes.plain(name)] = column end
   for _, compass in ipairs(COMPASSES) do
      local x, y, z = columns[compass[1]], columns[compass[2]], columns[compass[3]]
      if x and y and z then return {stem = "", x = x, y = y, z = z} end
   end
end

return axes
