-- Random weights under OpenFold's names, drawn from vk.seed's stream and scaled so that activations stay near 1.
local vk = require "vlakern"
local embedders = require "vlakern.models.evoformer.embedders"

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
---@field global boolean? whether column attention is the extra-MSA stack's

---@type evoformer.Widths
seeded.ALPHAFOLD = {
   c_m = 256, c_z = 128, msa_heads = 8, pair_heads = 4, pair_head_width = 32, outer = 32, triangle = 128,
}

---@type evoformer.Widths
seeded.ALPHAFOLD_EXTRA = {
   c_m = 64, c_z = 128, msa_heads = 8, pair_heads = 4, pair_head_width = 32, outer = 32, triangle = 128, global = true,
}

--- Functions that add an unbiased linear layer, a linear layer and a LayerNorm to `weights`, under `prefix`.
---@param weights table<string, vlakern.Tensor>
---@param prefix string
---@param device string?
---@return function, function, function
local function makers(weights, prefix, device)
   local function draw(name, shape, deviation)
      weights[prefix .. name] = vk.randn(shape, {device = device}):mul_(deviation)
      return weights[prefix .. name]
   end
   local function unbiased(name, outputs, inputs) draw(name .. ".weight", {outputs, inputs}, inputs ^ -0.5) end
   local function linear(name, outputs, inputs)
      unbiased(name, outputs, inputs)
      draw(name .. ".bias", {outputs}, 0.1)
   end
   local function norm(name, width)
      draw(name .. ".weight", {width}, 0.1):add_(1)
      draw(name .. ".bias", {width}, 0.1)
   end
   return unbiased, linear, norm
end

---@param weights table<string, vlakern.Tensor>
---@param prefix string
---@param widths evoformer.Widths
---@param device string?
local function add_block(weights, prefix, widths, device)
   local c_m, c_z = widths.c_m, widths.c_z
   local unbiased, linear, norm = makers(weights, prefix, device)
   local function attention(name, width, hidden, key_width)
      unbiased(name .. ".linear_q", hidden, width)
      unbiased(name .. ".linear_k", key_width or hidden, width)
      unbiased(name .. ".linear_v", key_width or hidden, width)
      linear(name .. ".linear_g", hidden, width)
      linear(name .. ".linear_o", width, hidden)
   end
   local function transition(name, width)
      norm(name .. ".layer_norm", width)
      linear(name .. ".linear_1", 4 * width, width)
      linear(name .. ".linear_2", width, 4 * width)
   end

   norm("msa_att_row.layer_norm_m", c_m)
   norm("msa_att_row.layer_norm_z", c_z)
   unbiased("msa_att_row.linear_z", widths.msa_heads, c_z)
   attention("msa_att_row.mha", c_m, c_m)
   if widths.global then
      norm("msa_att_col.layer_norm_m", c_m)
      attention("msa_att_col.global_attention", c_m, c_m, c_m // widths.msa_heads)
   else
      norm("msa_att_col._msa_att.layer_norm_m", c_m)
      attention("msa_att_col._msa_att.mha", c_m, c_m)
   end
   transition("msa_transition", c_m)
   norm("outer_product_mean.layer_norm", c_m)
   linear("outer_product_mean.linear_1", widths.outer, c_m)
   linear("outer_product_mean.linear_2", widths.outer, c_m)
   linear("outer_product_mean.linear_out", c_z, widths.outer * widths.outer)
   for _, name in ipairs {"pair_stack.tri_mul_out", "pair_stack.tri_mul_in"} do
      norm(name .. ".layer_norm_in", c_z)
      for _, part in ipairs {"a_p", "a_g", "b_p", "b_g"} do linear(name .. ".linear_" .. part, widths.triangle, c_z) end
      norm(name .. ".layer_norm_out", widths.triangle)
      linear(name .. ".linear_z", c_z, widths.triangle)
      linear(name .. ".linear_g", c_z, c_z)
   end
   for _, name in ipairs {"pair_stack.tri_att_start", "pair_stack.tri_att_end"} do
      norm(name .. ".layer_norm", c_z)
      unbiased(name .. ".linear", widths.pair_heads, c_z)
      attention(name .. ".mha", c_z, widths.pair_heads * widths.pair_head_width)
   end
   transition("pair_stack.pair_transition", c_z)
end

--- One block's weights, in float32.
---@param widths evoformer.Widths? AlphaFold's by default
---@param device string?
---@return table<string, vlakern.Tensor>
function seeded.block(widths, device)
   local weights = {}
   add_block(weights, "", widths or seeded.ALPHAFOLD, device)
   return weights
end

--- The weights of a main stack, named as in a whole model.
---@param blocks integer
---@param widths evoformer.Widths? AlphaFold's by default
---@param device string?
---@return table<string, vlakern.Tensor>
function seeded.stack(blocks, widths, device)
   local weights = {}
   for block = 0, blocks - 1 do
      add_block(weights, ("evoformer.blocks.%d."):format(block), widths or seeded.ALPHAFOLD, device)
   end
   return weights
end

--- A trunk's weights at AlphaFold's widths, with its extra-MSA blocks.
---@param blocks integer
---@param device string?
---@return table<string, vlakern.Tensor>
function seeded.trunk(blocks, device)
   local weights, c_m, c_z = seeded.stack(blocks, nil, device), seeded.ALPHAFOLD.c_m, seeded.ALPHAFOLD.c_z
   for block = 0, EXTRA_BLOCKS - 1 do
      add_block(weights, ("extra_msa_stack.blocks.%d."):format(block), seeded.ALPHAFOLD_EXTRA, device)
   end
   local _, linear, norm = makers(weights, "", device)
   linear("input_embedder.linear_tf_z_i", c_z, embedders.TARGET_FEATURES)
   linear("input_embedder.linear_tf_z_j", c_z, embedders.TARGET_FEATURES)
   linear("input_embedder.linear_tf_m", c_m, embedders.TARGET_FEATURES)
   linear("input_embedder.linear_msa_m", c_m, embedders.MSA_FEATURES)
   linear("input_embedder.linear_relpos", c_z, embedders.OFFSETS)
   linear("recycling_embedder.linear", c_z, RECYCLED_BINS)
   norm("recycling_embedder.layer_norm_m", c_m)
   norm("recycling_embedder.layer_norm_z", c_z)
   linear("extra_msa_embedder.linear", seeded.ALPHAFOLD_EXTRA.c_m, embedders.EXTRA_FEATURES)
   linear("evoformer.linear", SINGLE_WIDTH, c_m)
   linear("aux_heads.distogram.linear", embedders.DISTANCE_BINS, c_z)
   return weights
end

return seeded
