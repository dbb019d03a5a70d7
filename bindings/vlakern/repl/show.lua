-- vk.show: heat maps in the terminal and as PNG files.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"

-- A value becomes a level from 0 to TOP; the level above is NaN's.
local TOP, NAN_LEVEL = 254, 255
-- Brightness rises all the way, so the order survives colour blindness and a grey printer.
local RAMP = {{40, 10, 80}, {55, 85, 145}, {30, 145, 140}, {100, 200, 95}, {250, 230, 40}}
local NAN_COLOUR = {235, 40, 60}
local SHADES = " .:-=+*#%@"
local PLAIN_COLUMNS, PLAIN_ROWS, SMALLEST_IMAGE, LEGEND_WIDTH = 80, 40, 512, 16

---@param level integer
---@return integer ... red, green and blue
local function colour(level)
   if level == NAN_LEVEL then return table.unpack(NAN_COLOUR) end
   local place = 1 + level / TOP * (#RAMP - 1)
   local below, above, mixed = RAMP[math.floor(place)], RAMP[math.ceil(place)], {}
   for i = 1, 3 do mixed[i] = math.floor(below[i] + (above[i] - below[i]) * (place % 1) + 0.5) end
   return table.unpack(mixed)
end

---@param t vlakern.Tensor
---@return vlakern.Tensor matrix of float64 on the CPU
local function as_matrix(t)
   local sizes = {table.unpack(t:shape())}
   for axis = #sizes, 1, -1 do
      if sizes[axis] == 1 and #sizes > 2 then table.remove(sizes, axis) end
   end
   if #sizes > 2 or t:numel() == 0 then
      check.fail("t must be a matrix or a vector with some elements, got %s", t:shape())
   end
   return t:to "cpu":to "float64":reshape(#sizes == 2 and sizes or {1, -1})
end

--- The uint8 level of each value, and the values at the scale's two ends.
---@param matrix vlakern.Tensor
---@param options table
---@return vlakern.Tensor levels
---@return number low
---@return number high
local function to_levels(matrix, options)
   local is_finite = matrix:abs():lt(math.huge)
   local low = options.min or vk.where(is_finite, matrix, math.huge):amin():item()
   local high = options.max or vk.where(is_finite, matrix, -math.huge):amax():item()
   if low > high then
      low = options.min or options.max or 0
      high = low
   end
   -- Halves, since the difference of two finite numbers may overflow.
   local span = high / 2 - low / 2
   local scaled = ((matrix / 2 - low / 2) / (span > 0 and span or 1) * TOP + 0.5):clamp(0, TOP)
   return vk.where(matrix:eq(matrix), scaled, NAN_LEVEL):to "uint8", low, high
end

---@param levels vlakern.Tensor
---@param down integer
---@param across integer
---@return vlakern.Tensor
local function enlarged(levels, down, across)
   local rows, columns = table.unpack(levels:shape())
   return levels:reshape {rows, 1, columns, 1}:expand {rows, down, columns, across}:reshape {rows * down, -1}
end

---@param matrix vlakern.Tensor
---@param path string
---@param options table
local function write_image(matrix, path, options)
   if not path:lower():find "%.png$" then files.failure(path) "the name must end in .png" end
   local scale = math.ceil(SMALLEST_IMAGE / math.max(table.unpack(matrix:shape())))
   local pixels, palette = enlarged(to_levels(matrix, options), scale, scale), {}
   for level = 0, NAN_LEVEL do palette[level + 1] = string.char(colour(level)) end
   files.replace(path, internal.encode_png(pixels:bytes(), pixels:shape()[2], table.concat(palette)))
end

--- Each run of `step` entries along the axis becomes its mean.
---@param matrix vlakern.Tensor
---@param axis integer
---@param step integer
---@return vlakern.Tensor
local function pooled(matrix, axis, step)
   local means, size = {}, matrix:shape()[axis]
   for first = 1, size, step do
      means[#means + 1] = matrix:narrow(axis, first, math.min(step, size - first + 1)):mean(axis)
   end
   return vk.stack(means, axis)
end

--- A character is about twice as tall as it is wide, so it shows two rows: as its ink and as its background.
---@param levels integer[][]
---@return string
local function coloured(levels)
   local lines = {}
   for row = 1, #levels, 2 do
      local cells, below = {}, levels[row + 1]
      for column, level in ipairs(levels[row]) do
         local background = below and (";48;2;%d;%d;%d"):format(colour(below[column])) or ""
         cells[column] = ("\27[%s%sm▀"):format(("38;2;%d;%d;%d"):format(colour(level)), background)
      end
      lines[#lines + 1] = table.concat(cells) .. "\27[0m"
   end
   return table.concat(lines, "\n")
end

---@param levels integer[][]
---@return string
local function shaded(levels)
   local lines = {}
   for row, line in ipairs(levels) do
      local cells = {}
      for column, level in ipairs(line) do
         local shade = 1 + level * #SHADES // NAN_LEVEL
         cells[column] = level == NAN_LEVEL and "?" or SHADES:sub(shade, shade)
      end
      lines[row] = table.concat(cells)
   end
   return table.concat(lines, "\n")
end

---@param matrix vlakern.Tensor
---@param options table
local function draw(matrix, options)
   local screen_columns, screen_rows = internal.terminal_size()
   local in_colour = screen_columns ~= nil and (os.getenv "NO_COLOR" or "") == ""
   -- The room, in square cells. In plain text a cell is two characters wide.
   local wide, tall = options.width or screen_columns or PLAIN_COLUMNS, screen_rows and screen_rows - 3 or PLAIN_ROWS
   wide, tall = math.max(1, in_colour and wide or wide // 2), math.max(1, in_colour and 2 * tall or tall)
   local rows, columns = table.unpack(matrix:shape())
   local down, across = math.ceil(rows / tall), math.ceil(columns / wide)
   if rows == columns then down, across = math.max(down, across), math.max(down, across) end
   local levels, low, high = to_levels(pooled(pooled(matrix, 1, down), 2, across), options)

   local ramp = {}
   for i = 1, LEGEND_WIDTH do ramp[i] = (i - 1) * TOP // (LEGEND_WIDTH - 1) end
   local caption = ("%s  %.4g %s %.4g"):format(matrix:shape(), low, in_colour and coloured {ramp, ramp}
      or "[" .. SHADES .. "]", high)
   if levels:eq(NAN_LEVEL):any():item() then caption = caption .. (in_colour and ", red is NaN" or ", ? is NaN") end
   if down * across > 1 then caption = caption .. (", each cell the mean of %d x %d"):format(down, across) end

   local zoom = math.max(1, math.min(4, wide // columns, tall // rows))
   print(in_colour and coloured(enlarged(levels, zoom, zoom):totable()) or shaded(enlarged(levels, 1, 2):totable()))
   print(caption)
end

--- Draws a matrix or a vector as a heat map: in the terminal or, given a path, as a PNG file. The scale runs from the
--- least finite value (dark) to the greatest (bright), or from `min` to `max`; NaN is red.
--- In the terminal, cells are averaged to fit the screen or `width` columns. Where stdout is not a terminal, or
--- NO_COLOR is set, shades are characters. A PNG has every element, enlarged to at least 512 pixels a side.
--- ```lua
--- local x = vk.arange(1, 20)
--- vk.show(x:unsqueeze(2) * x)
--- vk.show(vk.rand {64, 64}, "noise.png", {min = 0, max = 1})
--- ```
---@param t vlakern.Tensor
---@param path string?
---@param options {min: number?, max: number?, width: integer?}?
---@overload fun(t: vlakern.Tensor, options: table)
function vk.show(t, path, options)
   check.type("t", t, "tensor")
   if type(path) == "table" and options == nil then path, options = nil, path end
   local given = check.options(options, {min = "number", max = "number", width = "integer"})
   for _, key in ipairs {"min", "max"} do
      local is_finite = math.abs(given[key] or 0) < math.huge
      if not is_finite then check.fail("%s must be finite, got %s", key, given[key]) end
   end
   if given.min and given.max and given.min >= given.max then
      check.fail("min must be below max, got %s and %s", given.min, given.max)
   end
   check.count("width", given.width or 1, 1)
   if path == nil then return draw(as_matrix(t), given) end
   write_image(as_matrix(t), check.type("path", path, "string"), given)
end

check.publish(vk, "vlakern", {"show"})
