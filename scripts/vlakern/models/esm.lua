-- ESM-2 (Lin et al. 2023): a masked language model of proteins, with contacts from its attention (Rao et al. 2021) and
-- scores of substitutions from its masked marginals (Meier et al. 2021).
local vk = require "vlakern"
local check = require "vlakern.check"
local packing = require "vlakern.models.esm.packing"
local substitutions = require "vlakern.models.esm.substitutions"
local tokens = require "vlakern.models.esm.tokens"
local weights = require "vlakern.weights"

local nn = vk.nn

local esm = {TOKENS = tokens.NAMES}

-- Training chose 15% of the tokens, and masked 80% of those.
local MASKED_IN_TRAINING = 0.15 * 0.8

--- Masked tokens are dropped as by dropout, and the rest scaled as though as many were masked as in training.
---@param w vlakern.EsmWeights
---@param ids vlakern.Tensor [sequences, length]
---@param present vlakern.Tensor the same, false in the padding
---@return vlakern.Tensor
local function embed(w, ids, present)
   local x = w.embedding:index_select(1, ids:flatten()):unflatten(1, ids:shape())
   if not w.token_dropout then return x:to(w.dtype) end
   local kept = vk.logical_and(present, ids:ne(tokens.ID["<mask>"])):to(x:dtype())
   local share = kept:sum(2, {keepdim = true}) / present:sum(2, {keepdim = true})
   return (x * (kept * (1 - MASKED_IN_TRAINING) / share):unsqueeze(3)):to(w.dtype)
end

--- A pre-norm transformer block with rotary positions. Each LayerNorm is packed into the layer that follows it.
---@return vlakern.Tensor x
---@return vlakern.Tensor? attention [sequences, heads, length, length]
local function block(w, x, angles, options)
   local qk, v = nn.linear(x, w.project)
   local q, k = nn.rotary(qk:unflatten(-1, {2 * w.heads, -1}), angles):unflatten(-2, {2, -1}):unbind(-3)
   local mixed, attention = nn.attention(q, k, v:unflatten(-1, {w.heads, -1}), options)
   x = nn.linear(mixed:flatten(-2), w.out, {residual = x})
   return nn.mlp(x, w.up, w.down, {residual = x}), attention
end

--- One block's term of the contacts' logits: Σₕ βₕ APC(Aₕ + Aₕᵀ), where APC(F)ᵢⱼ = Fᵢⱼ − Fᵢ Fⱼ / ΣF.
---@param attention vlakern.Tensor [heads, residues, residues]
---@param beta vlakern.Tensor [heads]
---@return vlakern.Tensor
local function contact_term(attention, beta)
   attention = attention:to(beta:dtype())
   local sums = attention:sum(2) + attention:sum(3)
   -- In float16, a head that looks only at <cls> leaves the residues nothing.
   local totals = sums:sum(2):maximum(1e-30)
   local weighted = vk.einsum("h,hij->ij", beta, attention)
   return weighted + weighted:t() - vk.einsum("hi,hj->ij", sums * (beta / totals):unsqueeze(2), sums)
end

---@class vlakern.EsmResult
---@field embeddings vlakern.Tensor [residues, width]
---@field mean vlakern.Tensor [width]
---@field contacts vlakern.Tensor? [residues, residues]
---@field logits vlakern.Tensor? [residues, 33], for `esm.TOKENS`

--- Runs rows of tokens as one padded batch. A row's residues lie between its <cls> and its <eos>.
---@param w vlakern.EsmWeights
---@param rows string[]
---@param wanted {contacts: boolean?, logits: boolean?}
---@return vlakern.EsmResult[]
local function forward(w, rows, wanted)
   if wanted.contacts and not w.contact_head then check.fail "the weights have no contact_head, which contacts need" end
   if wanted.logits and not w.lm_head then check.fail "the weights have no lm_head, which logits and scores need" end
   local wide = {dtype = w.embedding:dtype(), device = w.device}
   local ids, is_padded = tokens.padded(rows, w.device)
   local present = ids:ne(tokens.ID["<pad>"])
   local angles = vk.outer(vk.arange(0, ids:size(2) - 1, wide), w.frequencies)
   local options = {mask = is_padded and present or nil, return_weights = wanted.contacts}
   local residues, contacts = {}, {}
   for i, row in ipairs(rows) do
      residues[i] = {2, #row - 1}
      contacts[i] = wanted.contacts and w.contact_head.bias:expand(#row - 2, #row - 2):clone()
   end

   local x = embed(w, ids, present)
   for depth, layer in ipairs(w.blocks) do
      local before <close> = x
      x = vk.scope(function()
         local y, attention = block(layer, before, angles, options)
         for i = 1, attention and #rows or 0 do
            local own = assert(attention)[{i, {}, residues[i], residues[i]}]
            vk.scope(function() contacts[i]:add_(contact_term(own, w.contact_head.weight[depth])) end)
         end
         return y
      end)
   end
   x = w.final_norm(x:to(wide.dtype))
   local logits = wanted.logits and nn.mlp(x, w.lm_head.dense, w.lm_head.decoder)

   local results = {}
   for i, own in ipairs(residues) do
      results[i] = {embeddings = x[{i, own}]:clone(), mean = x[{i, own}]:mean(1),
         contacts = contacts[i] and contacts[i]:sigmoid() or nil, logits = logits and logits[{i, own}]:clone() or nil}
   end
   return results
end

--- Σ log p(new) − log p(old), in which the softmax's totals cancel.
---@param logits vlakern.Tensor
---@param changes vlakern.Substitution[]
---@return number
local function log_odds(logits, changes)
   local total = 0
   for _, change in ipairs(changes) do
      total = total + logits[{change.site, change.new}]:item() - logits[{change.site, change.old}]:item()
   end
   return total
end

--- Each variant's log-odds, with all its sites masked at once. Variants of the same sites share a run.
---@param w vlakern.EsmWeights
---@return number[]
local function score(w, sequence, variants, options)
   options = check.options(options, {batch_tokens = "integer", progress = "callable"})
   local row = tokens.encode(sequence, "the sequence")
   local groups, lengths, scores = substitutions.by_sites(variants, row), {}, {}
   for i = 1, #groups do lengths[i] = #row end
   local batches = tokens.batches(lengths, options.batch_tokens)
   for done, batch in ipairs(batches) do
      local rows = {}
      for i, group in ipairs(batch) do rows[i] = substitutions.masked(row, groups[group].sites) end
      vk.scope(function()
         for i, result in ipairs(forward(w, rows, {logits = true})) do
            local logits = result.logits:to "cpu"
            for place, changes in pairs(groups[batch[i]].changes) do scores[place] = log_odds(logits, changes) end
         end
      end)
      if options.progress then check.call_back(options.progress, done, #batches) end
   end
   return scores
end

---@param w vlakern.EsmWeights
---@return vlakern.EsmResult[]
local function run(w, sequences, options)
   local rows = {}
   for i, sequence in ipairs(check.type("sequences", sequences, "table")) do
      rows[i] = tokens.encode(sequence, "sequence " .. i)
   end
   if not rows[1] then check.fail "sequences must be a list of at least one string" end
   return forward(w, rows, check.options(options, {contacts = "boolean", logits = "boolean"}))
end

--- ESM-2 from a model's folder, as Hugging Face's hub has it. `model(sequences, {contacts =, logits =})` runs a list of
--- strings as one padded batch, and gives each its `embeddings`, `mean`, `contacts` and `logits`.
--- `model:score(sequence, variants, {batch_tokens =, progress =})` scores variants such as "A24G" and "A24G:K30R".
--- ```lua fragment
--- local model = require("vlakern.models.esm").load "esm2_t6_8M_UR50D"
--- print(model({"MKTAYIAKQR"}, {contacts = true})[1].contacts, model:score("MKTAYIAKQR", {"A4G"})[1])
--- ```
---@param source string|table|vlakern.Weights as for `weights.open`
---@param options? {dtype: string?, device: string?, config: table?} the type is float32 unless given
---@return table # a callable table with `blocks`, `heads`, `width` and `score`
function esm.load(source, options)
   options = check.options(options, {dtype = "string", device = "string", config = "table"})
   local w = packing.pack(weights.open(source, options))
   local model = {blocks = #w.blocks, heads = w.blocks[1].heads, width = w.embedding:size(2)}
   model.score = check.named("vlakern.esm.score", function(_, ...) return score(w, ...) end, true)
   return setmetatable(model, {__call = check.named("vlakern.esm", function(_, ...) return run(w, ...) end, true)})
end

--- Groups sequences of like length, the longest first. Each batch is a list of places in `sequences`, and with its
--- padding holds at most `batch_tokens` (8,192), or else one sequence.
--- ```lua
--- local batches = require("vlakern.models.esm").batches {"MKTAYIAKQR", "MK", "MKTAYIAKQRQ"}
--- print(#batches, batches[1][1], batches[1][2])  --> 2, 3, 1
--- ```
---@param sequences string[]
---@param options? {batch_tokens: integer?}
---@return integer[][]
function esm.batches(sequences, options)
   local lengths = {}
   for i, sequence in ipairs(check.type("sequences", sequences, "table")) do
      lengths[i] = #tokens.encode(sequence, "sequence " .. i)
   end
   return tokens.batches(lengths, check.options(options, {batch_tokens = "integer"}).batch_tokens)
end

return check.publish(esm, "vlakern.esm")
