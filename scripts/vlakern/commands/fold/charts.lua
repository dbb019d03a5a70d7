-- The page's charts, in SVG: pLDDT, the PAE map and the alignment's coverage, each along the residues.
local vk = require "vlakern"
local a3m = require "vlakern.formats.a3m"
local internal = require "vlakern.internal"
local structure = require "vlakern.formats.structure"

local charts = {}

local WIDTH, HEIGHT, LEFT, TOP, SIDE = 540, 470, 62, 22, 400
local MOST_PIXELS, MOST_LINES = 800, 5
local GREATEST_PAE = 31.75
-- Level 0 is white, and the others run through a ramp.
local TOP_LEVEL = 255
local PAE_RAMP = {{0, 68, 27}, {65, 171, 93}, {247, 252, 245}}
local IDENTITY_RAMP = {{215, 48, 39}, {254, 214, 110}, {116, 173, 209}, {49, 54, 149}}

--- The AlphaFold database's colours for pLDDT, from the top.
charts.BANDS = {{least = 90, colour = "#0053d6", name = "very high"}, {least = 70, colour = "#65cbf3", name = "high"},
   {least = 50, colour = "#ffdb13", name = "low"}, {least = 0, colour = "#ff7d45", name = "very low"}}

local BASE64 = {("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"):byte(1, -1)}

---@param bytes string
---@return string
local function base64(bytes)
   local padding, groups = -#bytes % 3, {}
   local padded = bytes .. ("\0"):rep(padding)
   for i = 1, #padded, 3 do
      local bits = string.unpack(">I3", padded, i)
      groups[#groups + 1] = string.char(BASE64[(bits >> 18) + 1], BASE64[(bits >> 12 & 63) + 1],
         BASE64[(bits >> 6 & 63) + 1], BASE64[(bits & 63) + 1])
   end
   return table.concat(groups):sub(1, -1 - padding) .. ("="):rep(padding)
end

--- A PNG that fills a box, of a matrix of values from 0 to 1. Negative ones are white.
---@param values vlakern.Tensor
---@param ramp integer[][]
---@param left integer
---@param width integer
---@return string
local function image(values, ramp, left, width)
   local palette = {"\255\255\255"}
   for level = 1, TOP_LEVEL do
      local place = 1 + (level - 1) / (TOP_LEVEL - 1) * (#ramp - 1)
      local below, above, mixed = ramp[math.floor(place)], ramp[math.ceil(place)], {}
      for i = 1, 3 do mixed[i] = math.floor(below[i] + (above[i] - below[i]) * (place % 1) + 0.5) end
      palette[level + 1] = string.char(table.unpack(mixed))
   end
   local levels = vk.where(values:lt(0), 0, values:clamp(0, 1) * (TOP_LEVEL - 1) + 1.5):to "uint8"
   local png = internal.encode_png(levels:bytes(), levels:size(2), table.concat(palette))
   return ('<image x="%d" y="%d" width="%d" height="%d" preserveAspectRatio="none" href="data:image/png;base64,%s"/>')
      :format(left, TOP, width, SIDE, base64(png))
end

--- Evenly spread places from 1 to `count`, no more than a picture has pixels for.
---@param count integer
---@param most integer
---@return vlakern.Tensor
local function spread(count, most)
   local taken = math.min(count, most)
   return vk.arange(0, taken - 1, {dtype = "int64", device = "cpu"}) * count // taken + 1
end

--- Round numbers from 0 to `most`.
---@param most number
---@return fun(): integer?
local function ticks(most)
   local step, index = 1, 0
   while most / step > 6 do step, index = step * (index % 3 == 1 and 5 or 4) // 2, index + 1 end
   local value = -step
   return function()
      value = value + step
      return value <= most and value or nil
   end
end

---@class fold.Chart
---@field residues integer
---@field [integer] string
local Chart = {}
Chart.__index = Chart

---@param format string
---@param ... any
function Chart:add(format, ...) self[#self + 1] = format:format(...) end

--- Where a residue's middle lies, from the frame's edge.
---@param residue number
---@return number
function Chart:along(residue) return (residue - 0.5) / self.residues * SIDE end

---@param values number[] one for each residue
---@param most number
---@param class string
function Chart:curve(values, most, class)
   local points = {}
   for i, value in ipairs(values) do
      points[i] = ("%.1f,%.1f"):format(LEFT + self:along(i), TOP + SIDE * (1 - value / most))
   end
   self:add('<polyline class="%s" points="%s"/>', class, table.concat(points, " "))
end

---@param label string
---@param x number
function Chart:upright_label(label, x)
   self:add('<text transform="translate(%d %d) rotate(-90)" text-anchor="middle">%s</text>', x, TOP + SIDE // 2, label)
end

---@param ramp integer[][]
---@param most number
---@param label string
function Chart:colour_bar(ramp, most, label)
   local left = LEFT + SIDE + 12
   self:add("%s", image(vk.linspace(1, 0, 128, {device = "cpu"}):unsqueeze(2), ramp, left, 12))
   self:add('<rect class="frame" x="%d" y="%d" width="12" height="%d"/>', left, TOP, SIDE)
   for value in ticks(most) do
      self:add('<text x="%d" y="%.1f">%d</text>', left + 16, TOP + SIDE * (1 - value / most) + 4, value)
   end
   self:upright_label(label, WIDTH - 8)
end

--- Draws the chains' borders and the axes, and ends the chart. The upright axis runs up to `most`, or else down the
--- residues.
---@param chains string[]
---@param labels {title: string, x: string, y: string}
---@param most number?
---@return string
function Chart:finish(chains, labels, most)
   local before = 0
   for place, chain in ipairs(chains[2] and chains or {}) do
      local border = self:along(before + 0.5)
      self:add('<path class="border" d="M%.1f %dv%d"/>', LEFT + border, TOP, SIDE)
      if not most then self:add('<path class="border" d="M%d %.1fh%d"/>', LEFT, TOP + border, SIDE) end
      if #chain / self.residues * SIDE >= 12 then
         self:add('<text x="%.1f" y="%d" text-anchor="middle">%s</text>', LEFT + self:along(before + (#chain + 1) / 2),
            TOP - 7, structure.chain_name(place))
      end
      before = before + #chain
   end
   self:add('<rect class="frame" x="%d" y="%d" width="%d" height="%d"/>', LEFT, TOP, SIDE, SIDE)
   for value in ticks(self.residues) do
      local x = LEFT + self:along(math.max(value, 1))
      self:add('<path class="frame" d="M%.1f %dv5"/><text x="%.1f" y="%d" text-anchor="middle">%d</text>', x,
         TOP + SIDE, x, TOP + SIDE + 19, math.max(value, 1))
   end
   for value in ticks(most or self.residues) do
      local shown = most and value or math.max(value, 1)
      local y = TOP + (most and SIDE * (1 - value / most) or self:along(shown))
      self:add('<path class="frame" d="M%d %.1fh-5"/><text x="%d" y="%.1f" text-anchor="end">%d</text>', LEFT, y,
         LEFT - 8, y + 4, shown)
   end
   self:add('<text x="%d" y="%d" text-anchor="middle">%s</text>', LEFT + SIDE // 2, HEIGHT - 8, labels.x)
   self:upright_label(labels.y, 13)
   return ('<svg viewBox="0 0 %d %d" role="img" aria-label="%s">\n'):format(WIDTH, HEIGHT, labels.title)
      .. table.concat(self, "\n") .. "\n</svg>"
end

---@param chains string[]
---@return fold.Chart
local function new_chart(chains) return setmetatable({residues = #table.concat(chains)}, Chart) end

--- The best prediction's pLDDT, over that of the next few.
---@param ranked fold.Prediction[]
---@return string
function charts.plddt(ranked)
   local chart, above = new_chart(ranked[1].chains), 100
   for _, band in ipairs(charts.BANDS) do
      chart:add('<rect x="%d" y="%.1f" width="%d" height="%.1f" fill="%s" opacity=".25"/>', LEFT,
         TOP + SIDE * (1 - above / 100), SIDE, SIDE * (above - band.least) / 100, band.colour)
      above = band.least
   end
   for rank = math.min(#ranked, MOST_LINES), 1, -1 do
      chart:curve(ranked[rank].plddt:totable(), 100, rank == 1 and "first" or "other")
   end
   return chart:finish(ranked[1].chains, {title = "pLDDT by residue", x = "Residue", y = "pLDDT"}, 100)
end

---@param prediction fold.Prediction
---@return string
function charts.pae(prediction)
   local chart, shown = new_chart(prediction.chains), spread(#prediction.pae, MOST_PIXELS)
   chart:add("%s", image(prediction.pae:index_select(1, shown):index_select(2, shown) / GREATEST_PAE, PAE_RAMP, LEFT,
      SIDE))
   chart:colour_bar(PAE_RAMP, GREATEST_PAE, "Expected error (Å)")
   return chart:finish(prediction.chains,
      {title = "Predicted aligned error", x = "Scored residue", y = "Aligned residue"})
end

--- How many rows have a residue at each position. Only the ends of each run of gaps are counted.
---@param rows string[]
---@return integer[]
local function depths(rows)
   local counts = {#rows}
   for i = 2, #rows[1] + 1 do counts[i] = 0 end
   for _, row in ipairs(rows) do
      local inserted = 0
      for gaps, insertion, after in row:gmatch "[A-Z]*()%-*()[a-z]*()" do
         local first, stop = gaps - inserted, insertion - inserted
         counts[first] = counts[first] - 1
         counts[stop], inserted = counts[stop] + 1, inserted + after - insertion
      end
   end
   table.remove(counts)
   for i = 2, #counts do counts[i] = counts[i] + counts[i - 1] end
   return counts
end

--- A sample of the rows, each as its identity to the query where it has a residue and -1 elsewhere. Rows that cover the
--- same chains stand together, the most alike first.
---@param job vlakern.Job
---@return vlakern.Tensor
local function identities(job)
   local rows, order, groups = {}, {}, {}
   for i, place in ipairs(spread(#job.rows, SIDE):totable()) do
      rows[i], order[i], groups[i] = a3m.without_insertions(job.rows[place]), i, ""
   end
   local letters = vk.from_bytes(table.concat(rows), {#rows, #rows[1]}, {dtype = "uint8", device = "cpu"})
   local covered, first = letters:ne(("-"):byte()), 1
   local identity = letters:eq(letters[1]):to "float32":sum(2) / covered:sum(2):clamp(1, #rows[1]):to "float32"
   for _, chain in ipairs(job.chains) do
      local has_chain = covered:narrow(2, first, #chain):any(2):totable()
      for i = 1, #rows do groups[i] = groups[i] .. (has_chain[i] and "1" or "0") end
      first = first + #chain
   end
   local shares = identity:totable()
   table.sort(order, function(a, b)
      if groups[a] ~= groups[b] then return groups[a] > groups[b] end
      return shares[a] > shares[b] or shares[a] == shares[b] and a < b
   end)
   return vk.where(covered, identity:unsqueeze(2), -1):index_select(2, spread(#rows[1], MOST_PIXELS))
      :index_select(1, vk.tensor(order, {dtype = "int64", device = "cpu"}))
end

---@param job vlakern.Job
---@return string
function charts.coverage(job)
   local chart = new_chart(job.chains)
   chart:add("%s", image(identities(job), IDENTITY_RAMP, LEFT, SIDE))
   chart:curve(depths(job.rows), #job.rows, "first")
   chart:colour_bar(IDENTITY_RAMP, 100, "Identity to the query (%)")
   return chart:finish(job.chains, {title = "Alignment coverage", x = "Residue", y = "Sequences"}, #job.rows)
end

return charts
