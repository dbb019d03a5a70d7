-- Random weights under OpenFold's names, drawn from vk.seed's stream and scaled so that activations stay near 1.
local evoformer = require "vlakern.models.evoformer"
local weights = require "vlakern.weights"

local seeded = {}

local EXTRA_BLOCKS, SINGLE_WIDTH, RECYCLED_BINS = 4, 384, 15

---@class evoformer.Widths
---@field c_m integer
---@field c_z integer
---@field msa_heads integer
---@field pair_heads integer
---@field pair_head_width integer
---@field outer integer
---@field triangle integer
---@field pair_transition integer? how many times wider its hidden layer is, if not 4
---@field global boolean? whether column attention is the extra-MSA stack's

---@type evoformer.Widths
seeded.ALPHAFOLD = {
   c_m = 256, c_z = 128, msa_heads = 8, pair_heads = 4, pair_head_width = 32, outer = 32, triangle = 128,
}

---@type evoformer.Widths
seeded.ALPHAFOLD_EXTRA = {
   c_m = 64, c_z = 128, msa_heads = 8, pair_heads = 4, pair_head_width = 32, outer = 32, triangle = 128, global = true,
}

--- The sizes that a stack asks of `weights.random`.
---@param widths evoformer.Widths?
---@param blocks integer?
---@return table
function seeded.sizes(widths, blocks)
   widths = widths or seeded.ALPHAFOLD
   return setmetatable({blocks = blocks, pair_hidden = widths.pair_heads * widths.pair_head_width,
      msa_transition_hidden = 4 * widths.c_m, pair_transition_hidden = (widths.pair_transition or 4) * widths.c_z,
      ["msa_att_col.layer_norm_m.weight"] = widths.global}, {__index = widths})
end

--- What `model` reads from random weights of these sizes.
---@param model function
---@param sizes table
---@param device string?
---@return table<string, vlakern.Tensor>
local function draw(model, sizes, device)
   local w, drawn = weights.random(sizes, {device = device}), {}
   w.pack = function() end -- the model is not going to run
   model(w)
   -- These belong to the caller's scope.
   for name, t in pairs(w:tensors()) do
      drawn[name] = t:to(t:device())
      t:free()
   end
   return drawn
end

--- One block's weights, in float32.
---@param widths evoformer.Widths? AlphaFold's by default
---@param device string?
---@return table<string, vlakern.Tensor>
function seeded.block(widths, device) return draw(evoformer.block, seeded.sizes(widths), device) end

--- The weights of a main stack, named as in a whole model.
---@param blocks integer
---@param widths evoformer.Widths? AlphaFold's by default
---@param device string?
---@return table<string, vlakern.Tensor>
function seeded.stack(blocks, widths, device)
   return draw(evoformer.stack, {["evoformer.blocks"] = blocks, evoformer = seeded.sizes(widths, blocks)}, device)
end

--- A trunk's weights at AlphaFold's widths, with its extra-MSA blocks.
---@param blocks integer
---@param device string?
---@return table<string, vlakern.Tensor>
function seeded.trunk(blocks, device)
   return draw(evoformer.trunk, {c_s = SINGLE_WIDTH, evoformer = seeded.sizes(nil, blocks),
      extra_msa_stack = seeded.sizes(seeded.ALPHAFOLD_EXTRA, EXTRA_BLOCKS),
      recycling_embedder = {["linear.weight"] = true, recycled_bins = RECYCLED_BINS}}, device)
end

return seeded
