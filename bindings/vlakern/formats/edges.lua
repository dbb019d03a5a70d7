-- What the graph readers share.
local vk = require "vlakern.core"
local internal = require "vlakern.internal"

local common = {}

---@class vlakern.FoundEdges what a reader found, on the CPU
---@field ends vlakern.Tensor int64 [2, edges]: sources, then targets, counted from 0 and in range
---@field sources integer
---@field targets integer
---@field weights vlakern.Tensor?
---@field ids vlakern.Tensor?
---@field holds_rows boolean? the file has an entry for every target

--- Reads rows of numbers as `internal.parse_numbers` does with these settings.
--- The function that it also returns refuses the first row that `bad` marks, by its line and its value in `column`.
---@param text string
---@param settings table
---@param fail vlakern.Fail
---@return vlakern.Tensor rows
---@return fun(bad: vlakern.Tensor, column: integer, format: string, ...: any) refuse
function common.read_rows(text, settings, fail)
   local rows, problem = internal.parse_numbers(text, settings)
   if not rows then
      local ragged = not settings.columns and problem:find "expected %d+ numbers?, got"
      fail("%s%s", problem, ragged and " (every row must be as long as the first)" or "")
   end
   ---@cast rows vlakern.Tensor
   return rows, function(bad, column, format, ...)
      if not bad:any():item() then return end
      settings.rows = bad:to "uint8":argmax(1):item()
      local line = select(3, internal.parse_numbers(text, settings)) - 1
      fail("line %d: %.17g %s", line, rows[{settings.rows, column}]:item(), format:format(...))
   end
end

--- A column of node numbers as int64. Each must be whole, and from `low` to `high`; `range` says so in words.
---@param rows vlakern.Tensor
---@param refuse function
---@param column integer
---@param low integer
---@param high integer
---@param range string
---@return vlakern.Tensor
function common.node_column(rows, refuse, column, low, high, range)
   local numbers = rows:select(2, column)
   refuse(numbers:ne(numbers:floor()), column, "is not a whole number")
   refuse(numbers:abs():ge(2 ^ 53), column, "is too large to be read exactly")
   refuse(numbers:lt(low):logical_or(numbers:gt(high)), column, "is outside %s", range)
   return numbers:to "int64"
end

--- Edges counted from 0, with the sizes that are not given inferred as vk.graph.from_edges does.
---@param ends vlakern.Tensor
---@param sources integer?
---@param targets integer?
---@return vlakern.FoundEdges
function common.with_sizes(ends, sources, targets)
   local function count(t) return t:numel() > 0 and t:amax():item() + 1 or 0 end
   local square = not (sources or targets) and count(ends)
   return {ends = ends, sources = sources or square or count(ends[1]), targets = targets or square or count(ends[2])}
end

--- Appends the reverse of each edge that `chosen` marks, with its weight times `sign`.
---@param found vlakern.FoundEdges
---@param chosen vlakern.Tensor
---@param sign integer
function common.add_reverses(found, chosen, sign)
   local ends = found.ends
   found.ends = vk.cat({ends, vk.stack({ends[2][chosen], ends[1][chosen]}, 1)}, 2)
   local weights = found.weights
   if weights then found.weights = vk.cat({weights, sign < 0 and -weights[chosen] or weights[chosen]}, 1) end
end

return common
