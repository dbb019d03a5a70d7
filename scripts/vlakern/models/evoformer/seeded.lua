-- Random weights under OpenFold's names, drawn from vk.seed's stream and scaled so that activations stay near 1.
local vk = require "vlakern"

local seeded = {}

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
seeded.ALPHAFOLD = {c_m = 256, c_z = 128, msa_heads = 8, pair_heads = 4, pair_head_width = 32, outer = 32, triangle = 128}

---@type evoformer.Widths
seeded.ALPHAFOLD_EXTRA = {
   c_m = 64, c_z = 128, msa_heads = 8, pair_heads = 4, pair_head_width = 32, outer = 32, triangle = 128, global = true,
}

--- One block's weights, in float32.
---@param widths evoformer.Widths? AlphaFold's by default
---@param device string?
---@return table<string, vlakern.Tensor>
function seeded.block(widths, device)
   widths = widths or seeded.ALPHAFOLD
   local weights, c_m, c_z = {}, widths.c_m, widths.c_z
   local function draw(shape, deviation) return vk.randn(shape, {device = device}):mul_(deviation) end
   local function unbiased(name, outputs, inputs) weights[name .. ".weight"] = draw({outputs, inputs}, inputs ^ -0.5) end
   local function linear(name, outputs, inputs)
      unbiased(name, outputs, inputs)
      weights[name .. ".bias"] = draw({outputs}, 0.1)
   end
   local function norm(name, width)
      weights[name .. ".weight"], weights[name .. ".bias"] = draw({width}, 0.1):add_(1), draw({width}, 0.1)
   end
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
   return weights
end

return seeded
