-- Vectors, frames and distances, on the last axis.
local vk = require "vlakern"

local geometry = {}

--- A vector of no length stays so.
---@param v vlakern.Tensor
---@return vlakern.Tensor
function geometry.unit(v) return v * (v:square():sum(-1, {keepdim = true}) + 1e-8):rsqrt() end

--- Algorithm 21: the axes, as rows, of the frame with x along one vector and y towards another.
---@param along vlakern.Tensor
---@param towards vlakern.Tensor
---@return vlakern.Tensor axes [..., 3, 3]
function geometry.axes(along, towards)
   local x = geometry.unit(along)
   local y = geometry.unit(towards - x * (towards * x):sum(-1, {keepdim = true}))
   return vk.stack({x, y, vk.cross(x, y)}, -2)
end

---@param points vlakern.Tensor [residues, 3]
---@param from vlakern.Tensor? some of them, for those rows alone
---@return vlakern.Tensor
function geometry.squared_distances(points, from) return ((from or points):unsqueeze(2) - points):square_():sum(-1) end

--- For each pair of points, 1 plus the bin that its distance lies strictly inside, or 1 where there is none.
--- The bins' lower edges run from 3.25 Å to `last_edge`, and the last bin is open.
---@param points vlakern.Tensor [residues, 3]
---@param part vlakern.Part
---@param bins integer
---@param last_edge number
---@return vlakern.Tensor
function geometry.distance_bins(points, part, bins, last_edge)
   local edges = vk.linspace(3.25, last_edge, bins, {dtype = points:dtype(), device = points:device()}):square_()
   local squared = geometry.squared_distances(points, part(points))
   local place = edges:searchsorted(squared)
   return vk.where(place:eq(edges:searchsorted(squared, {right = true})), place, 1)
end

return geometry
