-- A job's alignment as tensors, and each pass's draw from it (the supplement's sections 1.2.6 to 1.2.9).
local vk = require "vlakern"
local amino_acids = require "vlakern.formats.amino_acids"
local check = require "vlakern.check"

local features = {}

local LETTERS = amino_acids.LETTERS
local UNKNOWN, GAP, MASK = 21, 22, 23
local NEAREST_LETTER = {B = "D", Z = "E", U = "C"}
-- Of the centres' letters, this share is replaced: by the mask, any letter, one of that column, or itself.
local REPLACED, BY_MASK, BY_ANY, BY_COLUMN = 0.15, 0.7, 0.1, 0.1
-- Rows are encoded and clustered in chunks of about this many letters.
local CHUNK_LETTERS = 1 << 20
-- How far apart a monomer model is told that chains are, as ColabFold tells it.
local CHAIN_GAP = 200

--- Each letter's type: the twenty, X for any other, or a gap.
---@param letters string
---@param device string
---@return vlakern.Tensor
function features.types(letters, device)
   local types = {}
   for i, letter in letters:gmatch "()(.)" do
      types[i] = letter == "-" and GAP or LETTERS:find(letter, 1, true) or UNKNOWN
   end
   return vk.tensor(types, {dtype = "int64", device = device})
end

--- Raises about the first row that is not A3M over this many residues.
---@param rows string[]
---@param residues integer
local function refuse_rows(rows, residues)
   for i, row in ipairs(rows) do
      local aligned = row:gsub("[a-z]+", "")
      if #aligned ~= residues or aligned:find "[^A-Z-]" then
         check.fail("row %d must have %d capitals or gaps, got %s", i, residues, check.describe(row))
      end
   end
end

--- Each row's types, and the number of lower-case letters before each. The line ends make a last column.
---@param rows string[]
---@param first integer
---@param last integer
---@param by_byte vlakern.Tensor
---@return vlakern.Tensor, vlakern.Tensor
local function encode(rows, first, last, by_byte)
   local text, shape = table.concat(rows, "\n", first, last) .. "\n", {last - first + 1, #rows[1] + 1}
   local bytes = vk.from_bytes(text, {#text}, {dtype = "uint8", device = by_byte:device()})
   local kept = (bytes:lt(("a"):byte()) | bytes:gt(("z"):byte())):nonzero():flatten()
   if #kept ~= shape[1] * shape[2] then refuse_rows(rows, #rows[1]) end
   local types = by_byte[bytes[kept]:to "int64" + 1]:reshape(shape):narrow(2, 1, #rows[1])
   if types:eq(0):any():item() then refuse_rows(rows, #rows[1]) end
   local skipped = kept - kept:pad {1, 0}:narrow(1, 1, #kept) - 1
   return types:contiguous(), skipped:reshape(shape):narrow(2, 1, #rows[1]):to "float32"
end

---@class alphafold.Inputs
---@field types vlakern.Tensor [residues]
---@field number vlakern.Tensor [residues]: each residue's number, as the model is told it
---@field chain vlakern.Tensor [residues]
---@field entity vlakern.Tensor [residues]: the same for chains of one sequence
---@field copy vlakern.Tensor [residues]: which of those the chain is
---@field msa vlakern.Tensor [rows, residues], uint8
---@field deletions vlakern.Tensor [rows, residues]

--- Checks a job's chains and rows, and reads them once for all passes.
---@param job alphafold.Job
---@param multimer boolean
---@param device string
---@return alphafold.Inputs
function features.inputs(job, multimer, device)
   local labels, copies, entities = {}, {}, {}
   for chain, sequence in ipairs(check.type("job.chains", job.chains, "table")) do
      if not check.type("every chain", sequence, "string"):find "^[A-Z]+$" then
         check.fail("chain %d must be a sequence in capitals, got %s", chain, check.describe(sequence))
      end
      entities[sequence], copies[sequence] = entities[sequence] or chain, (copies[sequence] or 0) + 1
      local start = multimer and 0 or #labels + CHAIN_GAP * (chain - 1)
      for i = 1, #sequence do labels[#labels + 1] = {start + i, chain, entities[sequence], copies[sequence]} end
   end
   local query = #labels > 0 and table.concat(job.chains) or check.fail "job.chains must list at least one sequence"
   local rows = check.type("job.rows", job.rows or {query}, "table")
   if rows[1] ~= query then check.fail("the first row must be the chains joined, got %s", check.describe(rows[1])) end
   for i = 2, #rows do check.type("every row", rows[i], "string") end

   local by_byte = vk.zeros({256}, {dtype = "uint8", device = device})
   local capitals = ("ABCDEFGHIJKLMNOPQRSTUVWXYZ"):gsub(".", NEAREST_LETTER)
   by_byte:narrow(1, ("A"):byte() + 1, #capitals):copy_(features.types(capitals, device))
   by_byte[("-"):byte() + 1] = GAP
   local msa = vk.empty({#rows, #query}, {dtype = "uint8", device = device})
   local deletions, step = vk.empty({#rows, #query}, {device = device}), math.max(CHUNK_LETTERS // #query, 1)
   for first = 1, #rows, step do
      local part = {{first, math.min(first + step - 1, #rows)}}
      vk.scope(function() msa[part], deletions[part] = encode(rows, first, part[1][2], by_byte) end)
   end
   local number, chain, entity, copy = vk.tensor(labels, {dtype = "int64", device = device}):unbind(2)
   return {types = features.types(query, device), number = number, chain = chain, entity = entity, copy = copy,
      msa = msa, deletions = deletions}
end

--- Replaces some of the centres' letters, as in training.
---@param centres vlakern.Tensor
---@param msa vlakern.Tensor
---@return vlakern.Tensor
function features.mask(centres, msa)
   local shape, on = centres:shape(), {device = centres:device()}
   local draw = vk.rand(shape, on) / REPLACED
   local from_column = vk.where(draw:lt(BY_MASK + BY_ANY + BY_COLUMN), msa:gather(1, vk.randint(1, #msa, shape, on)),
      centres)
   return vk.where(draw:lt(BY_MASK), MASK,
      vk.where(draw:lt(BY_MASK + BY_ANY), vk.randint(1, #LETTERS, shape, on), from_column))
end

---@param deletions vlakern.Tensor
---@return vlakern.Tensor
local function deletion_value(deletions) return (deletions / 3):atan_():mul_(2 / math.pi) end

--- The 25 features that centres and extra rows share. Rows of 32 leave them aligned for the fastest kernels.
---@param types vlakern.Tensor
---@param deletions vlakern.Tensor
---@param dtype string
---@return vlakern.Tensor
function features.own(types, deletions, dtype)
   local own = types:to "int64":one_hot(32, {dtype = dtype})
   own:select(-1, MASK + 1):copy_(deletions:gt(0))
   own:select(-1, MASK + 2):copy_(deletion_value(deletions))
   return own:narrow(-1, 1, MASK + 2)
end

--- One-hot letters, and then the deletions.
local function counts(types, deletions)
   local counted = types:to "int64":one_hot(MASK + 1, {dtype = "float32"})
   counted:select(-1, MASK + 1):copy_(deletions)
   return counted
end

--- The centres' 49 features, once every other row has joined the centre that it is most like. In the multimer, centres
--- that tie share the row, and a row weighs as much as there are residues.
---@param inputs alphafold.Inputs
---@param centres vlakern.Tensor their letters, after masking
---@param order vlakern.Tensor the rows: the centres, and then the others
---@param multimer boolean
---@return vlakern.Tensor
function features.clusters(inputs, centres, order, multimer)
   local clusters, residues = centres:size(1), centres:size(2)
   local deletions = inputs.deletions[order:narrow(1, 1, clusters)]
   local sums = counts(centres, deletions)
   local letters = sums:clone()
   letters:narrow(-1, GAP, 3):fill_(0)
   local step = math.max(CHUNK_LETTERS // residues, 1)
   for first = clusters + 1, #order, step do
      vk.scope(function()
         local chosen = order[{{first, math.min(first + step - 1, #order)}}]
         local rows = counts(inputs.msa[chosen], inputs.deletions[chosen]):flatten(2)
         local agreement = rows:matmul(letters:flatten(2):t())
         local share = multimer and agreement:eq(agreement:amax(2, {keepdim = true})):to "float32"
            or agreement:argmax(2):one_hot(clusters, {dtype = "float32"})
         if multimer then share:mul_(residues / share:sum(2, {keepdim = true})) end
         sums:flatten(2):add_(share:t():matmul(rows))
      end)
   end
   -- Every member has one letter at each position.
   local profile, mean_deletions = (sums / sums:narrow(-1, 1, MASK):sum(-1, {keepdim = true})):split({MASK, 1}, -1)
   return vk.cat({features.own(centres, deletions, "float32"), profile, deletion_value(mean_deletions)}, -1)
end

--- One pass's centres, and the rows of its extra MSA. Without `sample` they are the first, and nothing is masked.
---@param inputs alphafold.Inputs
---@param settings {clusters: integer, extra: integer, sample: boolean}
---@param multimer boolean
---@return vlakern.Tensor msa_feat
---@return vlakern.Tensor extra_rows
function features.draw(inputs, settings, multimer)
   local rows, on = #inputs.msa, {device = inputs.msa:device()}
   local order, clusters = vk.arange(1, rows, on), math.min(settings.clusters, rows)
   if settings.sample then order = vk.rand({rows}, on):masked_fill_(order:eq(1), -1):argsort() end
   local centres = inputs.msa[order:narrow(1, 1, clusters)]
   if settings.sample then centres = features.mask(centres, inputs.msa) end
   return features.clusters(inputs, centres, order, multimer),
      order:narrow(1, math.min(clusters + 1, rows), math.min(settings.extra, rows - clusters))
end

return features
