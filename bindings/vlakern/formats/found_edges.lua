-- What the graph readers share.
local vk = require "vlakern.core"

local found_edges = {}

---@class vlakern.FoundEdges what a reader found, on the CPU
---@field ends vlakern.Tensor int64 [2, edges]: sources, then targets, counted from 0 and in range
---@field sources integer
---@field targets integer
---@field weights vlakern.Tensor?
---@field ids vlakern.Tensor?
---@field names string[]?
---@field holds_rows boolean? the file has an entry for every target

--- A column of node numbers as int64. Each must be whole, and from `low` to `high`; `range` says so in words.
---@param nodes vlakern.Tensor
---@param numbers vlakern.TextTable that it is from
---@param low integer
---@param high integer
---@param range string
---@return vlakern.Tensor
function found_edges.nodes(nodes, numbers, low, high, range)
   local function refuse(bad, reason)
      numbers.refuse(bad, function(row) return ("%.17g %s"):format(nodes[row]:item(), reason) end)
   end
   vk.scope(function() refuse(nodes:ne(nodes:floor()), "is not a whole number") end)
   vk.scope(function() refuse(nodes:abs():ge(2 ^ 53), "is too large to be read exactly") end)
   vk.scope(function() refuse(nodes:lt(low):logical_or(nodes:gt(high)), "is outside " .. range) end)
   return nodes:to "int64"
end

--- Edges counted from 0, with the sizes that are not given inferred as vk.graph.from_edges does.
---@param ends vlakern.Tensor
---@param sources integer?
---@param targets integer?
---@return vlakern.FoundEdges
function found_edges.with_sizes(ends, sources, targets)
   local function count(t) return t:numel() > 0 and t:amax():item() + 1 or 0 end
   local square = not (sources or targets) and count(ends)
   return {ends = ends, sources = sources or square or count(ends[1]), targets = targets or square or count(ends[2])}
end

--- Values that lie in a sort's `order`, back in the order from before it.
---@param values vlakern.Tensor
---@param order vlakern.Tensor
---@return vlakern.Tensor
function found_edges.unsort(values, order) return values:index_select(1, (select(2, order:sort(1)))) end

--- Appends the reverse of each edge that `chosen` marks, with its weight times `sign`.
---@param found vlakern.FoundEdges
---@param chosen vlakern.Tensor
---@param sign integer
function found_edges.add_reverses(found, chosen, sign)
   local ends = found.ends
   found.ends = vk.cat({ends, vk.stack({ends[2][chosen], ends[1][chosen]}, 1)}, 2)
   local weights = found.weights
   if weights then found.weights = vk.cat({weights, sign < 0 and -weights[chosen] or weights[chosen]}, 1) end
end

return found_edges
