-- An alignment as the model's inputs (AlphaFold 2's supplement, section 1.2.7 and table 1), with no random masking.
local vk = require "vlakern"
local check = require "vlakern.check"

local evoformer = {}

local LETTERS = "ARNDCQEGHILKMFPSTWYV"
local UNKNOWN, GAP, CLASSES = 21, 22, 23
local NEAREST_LETTER = {B = "D", Z = "E", U = "C"}
-- Sequences are clustered in chunks whose one-hot form has about this many elements.
local CHUNK_ELEMENTS = 1 << 22

---@class evoformer.Features
---@field target_feat vlakern.Tensor [residues, 22]
---@field msa_feat vlakern.Tensor [clusters, residues, 49]
---@field extra_feat vlakern.Tensor [extra, residues, 25]; it has no rows where every sequence is a centre

--- The class of each byte, counted from 1.
---@param nearest table<string, string> letters that stand for others
---@param device string
---@return vlakern.Tensor
local function class_table(nearest, device)
   local classes = {}
   for byte = 1, 255 do
      local letter = string.char(byte)
      classes[byte] = letter == "-" and GAP or LETTERS:find(nearest[letter] or letter, 1, true) or UNKNOWN
   end
   return vk.tensor(classes, {dtype = "int64", device = device})
end

--- Rows as one-hot [rows, residues, 23], and the number of insertions before each position, [rows, residues, 1].
---@param rows string[]
---@param classes vlakern.Tensor
---@return vlakern.Tensor, vlakern.Tensor
local function encode(rows, classes)
   local letters, counts = {}, {}
   for _, row in ipairs(rows) do
      for insertion, aligned in row:gmatch "([a-z]*)([^a-z]*)" do
         if aligned ~= "" then
            letters[#letters + 1] = aligned
            counts[#counts + 1] = string.pack("<f", #insertion) .. ("\0\0\0\0"):rep(#aligned - 1)
         end
      end
   end
   local bytes, device = table.concat(letters), classes:device()
   local codes = vk.from_bytes(bytes, {#bytes}, {dtype = "uint8", device = device}):to "int64"
   local one_hot = classes:index_select(1, codes):one_hot(CLASSES, {dtype = "float32"})
   return one_hot:unflatten(1, {#rows, -1}), vk.from_bytes(table.concat(counts), {#rows, #bytes // #rows, 1},
      {device = device})
end

---@param deletions vlakern.Tensor
---@return vlakern.Tensor
local function deletion_value(deletions) return (deletions / 3):atan() * (2 / math.pi) end

--- The first 25 features, which centres and extra sequences share.
---@param one_hot vlakern.Tensor
---@param deletions vlakern.Tensor
---@return vlakern.Tensor
local function own_features(one_hot, deletions)
   return vk.cat({one_hot, deletions:gt(0):to "float32", deletion_value(deletions)}, -1)
end

--- The profile and mean deletions of each cluster, once every other row has joined the centre that it is most like.
---@param one_hot vlakern.Tensor of the centres
---@param deletions vlakern.Tensor
---@param others string[]
---@param classes vlakern.Tensor
---@return vlakern.Tensor, vlakern.Tensor
local function cluster_means(one_hot, deletions, others, classes)
   local clusters, residues = one_hot:size(1), one_hot:size(2)
   local letters = one_hot:clone()
   letters:select(-1, GAP):fill_(0)
   local sums = vk.cat({one_hot, deletions}, -1)
   local chunk = math.max(1, CHUNK_ELEMENTS // math.max(residues * CLASSES, clusters))
   for first = 1, #others, chunk do
      vk.scope(function()
         local rows, inserted = encode(table.move(others, first, math.min(first + chunk - 1, #others), 1, {}), classes)
         local agreement = rows:flatten(2):matmul(letters:flatten(2):transpose(1, 2))
         sums:index_add_(1, agreement:argmax(2), vk.cat({rows, inserted}, -1))
      end)
   end
   -- Every member has one letter at each position.
   local means = sums / sums:narrow(-1, 1, CLASSES):sum(-1, {keepdim = true})
   return means:narrow(-1, 1, CLASSES), means:narrow(-1, CLASSES + 1, 1)
end

--- The rows in a random order, the query still first.
---@param rows string[]
---@return string[]
local function shuffled(rows)
   local order = table.move(rows, 1, #rows, 1, {})
   local draws = vk.rand({#rows}, {dtype = "float64", device = "cpu"}):totable()
   for i = #order, 3, -1 do
      local j = 2 + math.floor(draws[i] * (i - 1))
      order[i], order[j] = order[j], order[i]
   end
   return order
end

---@param rows string[]
---@param clusters integer
---@param extra integer
---@param device string
---@return evoformer.Features
local function compute(rows, clusters, extra, device)
   local classes, residues = class_table(NEAREST_LETTER, device), #rows[1]
   local others = table.move(rows, clusters + 1, #rows, 1, {})
   local one_hot, deletions = encode(table.move(rows, 1, math.min(clusters, #rows), 1, {}), classes)
   local profile, mean_deletions = cluster_means(one_hot, deletions, others, classes)
   local extra_rows = table.move(others, 1, math.min(extra, #others), 1, {})
   local query = encode({rows[1]}, class_table({}, device))[1]
   return {
      -- The first column would mark breaks between domains.
      target_feat = vk.cat({vk.zeros({residues, 1}, {device = device}), query:narrow(-1, 1, UNKNOWN)}, -1),
      msa_feat = vk.cat({own_features(one_hot, deletions), profile, deletion_value(mean_deletions)}, -1),
      extra_feat = #extra_rows > 0 and own_features(encode(extra_rows, classes))
         or vk.zeros({0, residues, CLASSES + 2}, {device = device}),
   }
end

--- Scripts may build an alignment themselves, so its rows are checked again.
---@param alignment any
---@return string[]
local function checked_rows(alignment)
   local rows = check.type("alignment.rows", check.type("alignment", alignment, "table").rows, "table")
   if type(rows[1]) ~= "string" or not rows[1]:find "^[A-Z]+$" then
      check.fail("the first row must be the query in capitals with no gaps, got %s", check.describe(rows[1]))
   end
   for i = 2, #rows do
      local aligned = check.type("every row", rows[i], "string"):gsub("[a-z]+", "")
      if #aligned ~= #rows[1] or aligned:match "^[A-Z-]*()" <= #aligned then
         check.fail("row %d must have %d capitals or gaps, got %s", i, #rows[1], check.describe(rows[i]))
      end
   end
   return rows
end

--- The float32 inputs of a trunk. The query and `clusters` - 1 other sequences (512 in all) become centres; every
--- other sequence counts in the profile of one, and `extra` of those (1024) form the extra MSA. They are drawn under
--- `vk.seed`, or taken in file order with `sample = false`.
--- ```lua
--- local evoformer = require "vlakern.models.evoformer"
--- local features = evoformer.features({rows = {"MKVL", "MRaaV-", "-KIL"}}, {clusters = 2, sample = false})
--- print(features.msa_feat:shape(), features.extra_feat:shape())
--- ```
---@param alignment vlakern.Alignment
---@param options? {clusters: integer?, extra: integer?, sample: boolean?, device: string?}
---@return evoformer.Features
function evoformer.features(alignment, options)
   local rows = checked_rows(alignment)
   options = check.options(options, {clusters = "integer", extra = "integer", sample = "boolean", device = "string"})
   local clusters, extra = math.floor(options.clusters or 512), math.floor(options.extra or 1024)
   if clusters < 1 then check.fail("clusters must be at least 1, got %d", clusters) end
   if extra < 0 then check.fail("extra must not be negative, got %d", extra) end
   local ordered = options.sample == false and rows or shuffled(rows)
   return compute(ordered, math.min(clusters, #rows), extra, check.device(options.device))
end

return evoformer.features
