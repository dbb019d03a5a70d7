-- AlphaFold 2's Evoformer block. Algorithm numbers are those of the supplement to Jumper et al. 2021.
-- m is [..., sequences, residues, c_m] and z [..., residues, residues, c_z]; a mask lacks the last axis.
-- In each sublayer, `w` holds its packed layers; a projection's LayerNorm is part of its layer.
local vk = require "vlakern"
local errors = require "vlakern.errors"
local Weights = require "vlakern.models.evoformer.weights"
local pack_layers = require "vlakern.models.evoformer.layers"

local nn = vk.nn
local evoformer = {}

---@alias evoformer.Sublayer fun(w: table, x: vlakern.Tensor, ...: vlakern.Tensor): vlakern.Tensor

--- Gated attention along each row of x. The pair bias is given, or projected from x itself, or absent.
---@type evoformer.Sublayer
local function attend_rows(w, x, mask, pair_bias)
   local mixed = vk.scope(function()
      local q, k, v, gate, own_bias = nn.linear(x, w.project)
      local bias, heads = pair_bias or own_bias, {w.heads, -1}
      return nn.attention(q:unflatten(-1, heads), k:unflatten(-1, heads), v:unflatten(-1, heads), {
         bias = bias and bias:movedim(-1, -3):unsqueeze(-4), mask = mask, gate = gate:unflatten(-1, heads),
      })
   end)
   return nn.linear(mixed:flatten(-2), w.out, {residual = x})
end

--- Algorithm 7.
---@type evoformer.Sublayer
local function row_attention(w, m, z, mask)
   return attend_rows(w, m, mask, nn.linear(z, w.bias))
end

--- Algorithm 19, before its transposes: one query a head, the masked mean of the row's, and one key for all heads.
---@type evoformer.Sublayer
local function attend_rows_globally(w, x, mask)
   local q = nn.linear(x, w.query, {scale = mask}):mean(-2) / (mask:mean(-1, {keepdim = true}) + 1e-10)
   local k, v, gate = nn.linear(x, w.project)
   local queries = q:to(x:dtype()):unflatten(-1, {w.heads, 1, -1})
   local mixed = nn.attention(queries, k:unsqueeze(-2), v:unsqueeze(-2), {mask = mask})
   return nn.linear(gate:sigmoid_():mul_(mixed:flatten(-3):unsqueeze(-2)), w.out, {residual = x})
end

--- Algorithms 8, 14 and 19: rows of the transpose, which is a view.
---@type evoformer.Sublayer
local function attend_columns(w, x, mask)
   local attend = w.query and attend_rows_globally or attend_rows
   return attend(w, x:transpose(-3, -2), mask:transpose(-2, -1)):transpose(-3, -2)
end

--- Algorithms 9 and 15.
---@type evoformer.Sublayer
local function transition(w, x)
   return nn.mlp(x, w.up, w.down, {residual = x})
end

--- Algorithm 10.
---@type evoformer.Sublayer
local function outer_product_mean(w, m, z, mask)
   local a, b = nn.linear(m, w.project, {scale = mask})
   local count = mask:transpose(-2, -1):matmul(mask)
   return nn.outer_linear(a, b, w.out, {scale = count:add_(1e-3):reciprocal_(), residual = z})
end

--- Algorithms 11 (outgoing edges: Σₖ aᵢₖ bⱼₖ) and 12 (incoming edges: Σₖ aₖᵢ bₖⱼ), a product for each channel.
---@param w table
---@param z vlakern.Tensor
---@param mask vlakern.Tensor
---@param incoming boolean
---@return vlakern.Tensor
local function triangle_multiplication(w, z, mask, incoming)
   local a, b = nn.linear(z, w.project, {scale = mask, planar = true})
   a, b = a:movedim(-1, 1), b:movedim(-1, 1)
   local product = incoming and a:transpose(-2, -1):matmul(b) or a:matmul(b:transpose(-2, -1))
   return nn.linear(product:movedim(1, -1), w.out, {gate = {z, w.gate}, residual = z})
end

--- Algorithm 6, in order. Each step gives the new m or z from its layers and s = {m, z, msa_mask, pair_mask}.
---@type {name: string, updates: string, run: fun(w: table, s: table<string, vlakern.Tensor>): vlakern.Tensor}[]
local STEPS = {
   {name = "msa_att_row", updates = "m", run = function(w, s) return row_attention(w, s.m, s.z, s.msa_mask) end},
   {name = "msa_att_col", updates = "m", run = function(w, s) return attend_columns(w, s.m, s.msa_mask) end},
   {name = "msa_transition", updates = "m", run = function(w, s) return transition(w, s.m) end},
   {name = "outer_product_mean", updates = "z",
      run = function(w, s) return outer_product_mean(w, s.m, s.z, s.msa_mask) end},
   {name = "tri_mul_out", updates = "z",
      run = function(w, s) return triangle_multiplication(w, s.z, s.pair_mask, false) end},
   {name = "tri_mul_in", updates = "z",
      run = function(w, s) return triangle_multiplication(w, s.z, s.pair_mask, true) end},
   {name = "tri_att_start", updates = "z", run = function(w, s) return attend_rows(w, s.z, s.pair_mask) end},
   {name = "tri_att_end", updates = "z", run = function(w, s) return attend_columns(w, s.z, s.pair_mask) end},
   {name = "pair_transition", updates = "z", run = function(w, s) return transition(w, s.z) end},
}

--- The inputs, checked, in the block's type and on its device. An absent mask hides nothing.
---@param block evoformer.Block
---@param given table<string, vlakern.Tensor>
---@return table<string, vlakern.Tensor>
local function prepare(block, given)
   local m_shape = errors.check("evoformer", "m", given.m, "tensor"):shape()
   if #m_shape < 3 or m_shape[#m_shape] ~= block.c_m then
      errors.raise("evoformer", "m must be [..., sequences, residues, %d], got %s", block.c_m, m_shape)
   end
   local function take(name, dtype, ...)
      local shape = table.move({...}, 1, 3, #m_shape - 2, table.move(m_shape, 1, #m_shape - 3, 1, {}))
      if given[name] == nil and name ~= "z" then return vk.ones(shape, {dtype = dtype, device = block.device}) end
      local t, needed = errors.check("evoformer", name, given[name], "tensor"), "[" .. table.concat(shape, ", ") .. "]"
      if tostring(t:shape()) ~= needed then errors.raise("evoformer", "%s must be %s, got %s", name, needed, t:shape()) end
      return t:to(dtype, block.device)
   end
   local sequences, residues = m_shape[#m_shape - 2], m_shape[#m_shape - 1]
   local counting = block.dtype == "float64" and "float64" or "float32"
   return {
      m = take("m", block.dtype, sequences, residues, block.c_m),
      z = take("z", block.dtype, residues, residues, block.c_z),
      msa_mask = take("msa_mask", counting, sequences, residues),
      pair_mask = take("pair_mask", counting, residues, residues),
   }
end

---@class evoformer.Block
---@field c_m integer
---@field c_z integer
---@field dtype string
---@field device string
---@field sublayers {name: string, updates: string, run: fun(s: table<string, vlakern.Tensor>): vlakern.Tensor}[]
---@overload fun(m: vlakern.Tensor, z: vlakern.Tensor, msa_mask: vlakern.Tensor?, pair_mask: vlakern.Tensor?): ...
local Block = {}

function Block:__call(m, z, msa_mask, pair_mask)
   return vk.scope(function()
      local s = prepare(self, {m = m, z = z, msa_mask = msa_mask, pair_mask = pair_mask})
      for _, sublayer in ipairs(self.sublayers) do
         local previous <close> = s[sublayer.updates] -- luacheck: no unused
         s[sublayer.updates] = sublayer.run(s)
      end
      return s.m, s.z
   end)
end

--- Packs one block. `weights` are tensors under OpenFold's names; an extra-MSA block is known by its names.
--- Options: `dtype` (bfloat16 on CUDA, else float32), `device`, `opm_first` (the multimer order), and `prefix`,
--- which comes before each name with a dot. Call it as `m, z = block(m, z, msa_mask, pair_mask)`.
---@param weights table<string, vlakern.Tensor>
---@param options {dtype: string?, device: string?, opm_first: boolean?, prefix: string?}?
---@return evoformer.Block
function evoformer.block(weights, options)
   errors.check("evoformer.block", "weights", weights, "table")
   options = errors.options("evoformer.block", options,
      {dtype = "string", device = "string", opm_first = "boolean", prefix = "string"})
   local device = options.device or vk.default_device()
   local w = Weights.new(weights, options.dtype or (device == "cuda" and "bfloat16" or "float32"), device)
   local layers = vk.scope(pack_layers, options.prefix and w:under(options.prefix) or w)
   local sublayers = {}
   for _, step in ipairs(STEPS) do
      local function run(s) return vk.scope(step.run, layers[step.name], s) end
      local place = options.opm_first and step.name == "outer_product_mean" and 1 or #sublayers + 1
      table.insert(sublayers, place, {name = step.name, updates = step.updates, run = run})
   end
   return setmetatable({c_m = layers.c_m, c_z = layers.c_z, dtype = w.dtype, device = device, sublayers = sublayers},
      Block)
end

return evoformer
