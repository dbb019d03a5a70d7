-- The best local alignment of two proteins: Smith and Waterman's, with affine gaps and BLAST's default scores.
local amino_acids = require "vlakern.formats.amino_acids"

-- A gap of n residues costs OPEN + n * EXTEND. LAMBDA and K are Karlin and Altschul's constants for these scores.
local OPEN, EXTEND, LAMBDA, K = 11, 1, 0.267, 0.041
local UNKNOWN, UNKNOWN_SCORE = 21, -1

-- The lower half of BLOSUM62 (Henikoff and Henikoff, 1992), in the order of amino_acids.LETTERS.
local BLOSUM62 = [[
 4
-1  5
-2  0  6
-2 -2  1  6
 0 -3 -3 -3  9
-1  1  0  0 -3  5
-1  0  0  2 -4  2  5
 0 -2  0 -1 -3 -2 -2  6
-2  0  1 -1 -3  0  0 -2  8
-1 -3 -3 -3 -1 -3 -3 -4 -3  4
-1 -2 -3 -4 -1 -2 -3 -4 -3  2  4
-1  2  0 -1 -3  1  1 -2 -1 -3 -2  5
-1 -1 -2 -3 -1  0 -2 -3 -2  1  2 -1  5
-2 -3 -3 -3 -2 -3 -3 -3 -1  0  0 -3  0  6
-1 -2 -2 -1 -3 -1 -1 -2 -2 -3 -3 -1 -2 -4  7
 1 -1  1  0 -1  0  0  0 -1 -2 -2  0 -1 -2 -1  4
 0 -1  0 -1 -1 -1 -1 -2 -2 -1 -1 -1 -1 -2 -1  1  5
-3 -3 -4 -4 -2 -2 -3 -2 -2 -3 -2 -3 -1  1 -4 -3 -2 11
-2 -2 -2 -3 -2 -1 -2 -3  2 -1 -1 -2 -1  3 -3 -2 -2  2  7
 0 -3 -3 -3 -1 -2 -2 -3 -3  3  1 -2  1 -1 -2 -2  0 -3 -1  4]]

local SCORES, next_score = {}, BLOSUM62:gmatch "%S+"
for a = 1, UNKNOWN do
   SCORES[a] = {}
   for b = 1, a do
      local score = a == UNKNOWN and UNKNOWN_SCORE or tonumber(next_score())
      SCORES[a][b], SCORES[b][a] = score, score
   end
end

-- How a cell was reached: two bits for its best score, and one for each kind of gap that goes on through it.
local START, MATCH, DOWN, ACROSS, STEP, DOWN_GOES_ON, ACROSS_GOES_ON = 0, 1, 2, 3, 3, 4, 8

---@param sequence string
---@return integer[]
local function types_of(sequence)
   local types = {}
   for i, letter in sequence:gmatch "()(.)" do types[i] = amino_acids.LETTERS:find(letter, 1, true) or UNKNOWN end
   return types
end

--- Gotoh's recurrence. Gives the moves, the best score, and the cell that has it.
---@param query integer[]
---@param target integer[]
---@return integer[][], integer, integer, integer
local function fill(query, target)
   local moves, above, down, best, best_i, best_j = {}, {}, {}, 0, 0, 0
   for j = 1, #target do above[j], down[j] = 0, 0 end
   for i = 1, #query do
      local scores, row, diagonal, left, across = SCORES[query[i]], {}, 0, 0, 0
      for j = 1, #target do
         local move, gap = START, down[j]
         if gap > above[j] - OPEN then move = DOWN_GOES_ON else gap = above[j] - OPEN end
         if across > left - OPEN then move = move | ACROSS_GOES_ON else across = left - OPEN end
         gap, across = gap - EXTEND, across - EXTEND
         local score, step = diagonal + scores[target[j]], MATCH
         if gap > score then score, step = gap, DOWN end
         if across > score then score, step = across, ACROSS end
         if score <= 0 then score, step = 0, START end
         if score > best then best, best_i, best_j = score, i, j end
         diagonal, above[j], down[j], left, row[j] = above[j], score, gap, score, move | step
      end
      moves[i] = row
   end
   return moves, best, best_i, best_j
end

---@class vlakern.Match
---@field places table<integer, integer> the target's position for each of the query's that is aligned
---@field score integer
---@field expected number how many matches as good two unrelated sequences of these lengths would have

---@param query string
---@param target string
---@return vlakern.Match
return function(query, target)
   local moves, score, i, j = fill(types_of(query), types_of(target))
   local places, gap = {}, nil
   while i > 0 and j > 0 do
      local move = moves[i][j]
      local step = gap or move & STEP
      if step == START then break end
      if step == MATCH then places[i] = j end
      gap = (step == DOWN and move & DOWN_GOES_ON > 0 or step == ACROSS and move & ACROSS_GOES_ON > 0) and step or nil
      i, j = step == ACROSS and i or i - 1, step == DOWN and j or j - 1
   end
   return {places = places, score = score, expected = K * #query * #target * math.exp(-LAMBDA * score)}
end
