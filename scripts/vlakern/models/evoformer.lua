-- AlphaFold 2's Evoformer block. Algorithm numbers are those of the supplement to Jumper et al. 2021.
-- m is [..., sequences, residues, c_m] and z [..., residues, residues, c_z]; a mask lacks the last axis.
-- In each sublayer, `w` holds its packed layers; a projection's LayerNorm is part of its layer.
-- `cut` has one piece unless memory is short, and `part(x)` is then x itself.
local vk = require "vlakern"
local check = require "vlakern.check"
local namings = require "vlakern.models.evoformer.namings"
local Stack = require "vlakern.models.evoformer.stack"

local nn = vk.nn
local evoformer = {}

-- As nn.linear pads the lines of its planes.
local PLANE_PITCH = 16

---@alias evoformer.Sublayer fun(w: table, cut: vlakern.Cut, x: vlakern.Tensor, ...: vlakern.Tensor): vlakern.Tensor

--- Gated attention along each row of x. The pair bias is given, or projected from x itself, or absent.
---@type evoformer.Sublayer
local function attend_rows(w, cut, x, mask, pair_bias)
   if w.biases_itself and cut.count > 1 then
      pair_bias = cut:join(#x, function(part) return select(5, nn.linear(part(x), w.project)) end)
   end
   return cut:update(x, function(part)
      local mixed = vk.scope(function()
         local q, k, v, gate, own_bias = nn.linear(part(x), w.project)
         local bias, heads = pair_bias or own_bias, {w.heads, -1}
         return nn.attention(q:unflatten(-1, heads), k:unflatten(-1, heads), v:unflatten(-1, heads), {
            bias = bias and bias:movedim(-1, -3):unsqueeze(-4), mask = part(mask), gate = gate:unflatten(-1, heads),
         })
      end)
      return nn.linear(mixed:flatten(-2), w.out, {residual = part(x)})
   end)
end

--- Algorithm 7.
---@type evoformer.Sublayer
local function row_attention(w, cut, m, z, mask)
   return attend_rows(w, cut, m, mask, nn.linear(z, w.bias))
end

--- Algorithm 19, before its transposes: one query a head, the masked mean of the row's, and one key for all heads.
---@param w table
---@param x vlakern.Tensor
---@param mask vlakern.Tensor?
---@return vlakern.Tensor
local function attend_rows_globally(w, x, mask)
   local q = nn.linear(x, w.query, {scale = mask}):mean(-2)
   if mask then q = q / (mask:mean(-1, {keepdim = true}) + 1e-10) end
   local k, v, gate = nn.linear(x, w.project)
   local queries = q:to(x:dtype()):unflatten(-1, {w.heads, 1, -1})
   local mixed = nn.attention(queries, k:unsqueeze(-2), v:unsqueeze(-2), {mask = mask})
   return nn.linear(gate:sigmoid_():mul_(mixed:flatten(-3):unsqueeze(-2)), w.out, {residual = x})
end

--- Algorithms 8, 14 and 19: rows of the transpose, which is a view.
---@type evoformer.Sublayer
local function attend_columns(w, cut, x, mask)
   x, mask = x:transpose(-3, -2), mask and mask:transpose(-2, -1)
   if not w.query then return attend_rows(w, cut, x, mask):transpose(-3, -2) end
   return cut:update(x, function(part) return attend_rows_globally(w, part(x), part(mask)) end):transpose(-3, -2)
end

--- Algorithms 9 and 15.
---@type evoformer.Sublayer
local function transition(w, cut, x)
   return cut:update(x, function(part) return nn.mlp(part(x), w.up, w.down, {residual = part(x)}) end)
end

--- One over the number of sequences that have both residues of each pair. It is the same in every block.
---@param s table<string, vlakern.Tensor>
---@return vlakern.Tensor
local function pair_shares(s)
   local mask, wide = s.msa_mask, {dtype = s.m:dtype() == "float64" and "float64" or "float32", device = s.m:device()}
   local count = mask and mask:transpose(-2, -1):matmul(mask) or vk.full({}, s.m:size(-3), wide)
   return count:add_(1e-3):reciprocal_()
end

--- Algorithm 10.
---@type evoformer.Sublayer
local function outer_product_mean(w, cut, m, z, mask, shares)
   local a, b = nn.linear(m, w.project, {scale = mask})
   return cut:update(z, function(part)
      return nn.outer_linear(part(a, 2), b, w.out, {scale = part(shares), residual = part(z)})
   end)
end

--- Algorithms 11 (outgoing edges: Σₖ aᵢₖ bⱼₖ) and 12 (incoming edges: Σₖ aₖᵢ bₖⱼ), a product for each channel.
--- A piece of rows needs all of b in the first, and a piece of columns all of a in the second.
---@param w table
---@param cut vlakern.Cut
---@param z vlakern.Tensor
---@param mask vlakern.Tensor?
---@param incoming boolean
---@return vlakern.Tensor
local function triangle_multiplication(w, cut, z, mask, incoming)
   local function edges(part, axis)
      local a, b = nn.linear(part(z, axis), w.project, {scale = part(mask, axis), planar = true})
      return a:movedim(-1, 1), b:movedim(-1, 1)
   end
   local axis = incoming and 2 or 1
   local all = cut.count > 1 and cut:join(#z, function(part) return (select(3 - axis, edges(part))) end, 2, PLANE_PITCH)
   return cut:update(z, function(part)
      local a, b = edges(part, axis)
      local product = incoming and (all or a):transpose(-2, -1):matmul(b) or a:matmul((all or b):transpose(-2, -1))
      return nn.linear(product:movedim(1, -1), w.out, {gate = {part(z, axis), w.gate}, residual = part(z, axis)})
   end, axis)
end

--- Algorithm 6, in order. Each step gives the new m or z from its layers and s = {m, z, msa_mask, pair_mask}.
---@type evoformer.Step[]
local STEPS = {
   {name = "msa_att_row", updates = "m",
      run = function(w, cut, s) return row_attention(w, cut, s.m, s.z, s.msa_mask) end},
   {name = "msa_att_col", updates = "m", run = function(w, cut, s) return attend_columns(w, cut, s.m, s.msa_mask) end},
   {name = "msa_transition", updates = "m", run = function(w, cut, s) return transition(w, cut, s.m) end},
   {name = "outer_product_mean", updates = "z", prepare = function(s) s.shares = pair_shares(s) end,
      run = function(w, cut, s)
         return outer_product_mean(w, cut, s.m, s.z, s.msa_mask, s.shares or pair_shares(s))
      end},
   {name = "tri_mul_out", updates = "z",
      run = function(w, cut, s) return triangle_multiplication(w, cut, s.z, s.pair_mask, false) end},
   {name = "tri_mul_in", updates = "z",
      run = function(w, cut, s) return triangle_multiplication(w, cut, s.z, s.pair_mask, true) end},
   {name = "tri_att_start", updates = "z", run = function(w, cut, s) return attend_rows(w, cut, s.z, s.pair_mask) end},
   {name = "tri_att_end", updates = "z", run = function(w, cut, s) return attend_columns(w, cut, s.z, s.pair_mask) end},
   {name = "pair_transition", updates = "z", run = function(w, cut, s) return transition(w, cut, s.z) end},
}

--- Packs one block from tensors under OpenFold's names, after `prefix` and a dot if that is given. An extra-MSA block
--- is known by its names. `dtype` is bfloat16 on CUDA and float32 on the CPU unless given, and `opm_first` asks for
--- the multimer order. The block takes `m`, `z`, and optionally `msa_mask` and `pair_mask`, and returns a new m and z.
--- ```lua
--- local evoformer = require "vlakern.models.evoformer"
--- local block = evoformer.block(require("vlakern.models.evoformer.seeded").block())
--- local m, z = block(vk.randn {4, 10, 256}, vk.randn {10, 10, 128})
--- ```
---@param weights string|table|vlakern.Weights as for `weights.open`
---@param options {dtype: string?, device: string?, opm_first: boolean?, prefix: string?}?
---@return evoformer.Stack
function evoformer.block(weights, options)
   options = check.options(options, {dtype = "string", device = "string", opm_first = "boolean", prefix = "string"})
   local w = namings.open(weights, options)
   return Stack.new(w):add_block(STEPS, w:under(options.prefix or ""), options.opm_first)
end

--- Packs all the main blocks of a model, DeepMind's or OpenFold's, to be called as one block is. The weights may also
--- be a stack's (`blocks.0.` and so on) or one block's. A whole multimer model is run in its own order.
--- ```lua fragment
--- local evoformer = require "vlakern.models.evoformer"
--- local stack = evoformer.stack "params_model_1.npz"
--- local m, z = stack(vk.randn {4, 10, 256}, vk.randn {10, 10, 128}, nil, nil, {progress = print})
--- ```
---@param weights string|table|vlakern.Weights as for `weights.open`
---@param options {dtype: string?, device: string?, opm_first: boolean?}?
---@return evoformer.Stack
function evoformer.stack(weights, options)
   options = check.options(options, {dtype = "string", device = "string", opm_first = "boolean"})
   local w = namings.open(weights, options)
   local opm_first = options.opm_first == nil and namings.is_multimer(w) or options.opm_first
   local blocks = w:count "evoformer.blocks" > 0 and w:under "evoformer" or w
   if blocks:count "blocks" == 0 then return Stack.new(w):add_block(STEPS, w, opm_first) end
   return Stack.new(w):add_blocks(STEPS, blocks, opm_first)
end

--- Packs blocks that have only the pair half, as templates' stacks do. Run it by `stack:advance {z = z}`.
--- With `attention_first` the two attentions come before the two multiplications (algorithm 16).
---@param weights string|table|vlakern.Weights with the names `blocks.0.pair_stack.` and so on
---@param options {dtype: string?, device: string?, attention_first: boolean?}?
---@return evoformer.Stack
function evoformer.pair_stack(weights, options)
   options = check.options(options, {dtype = "string", device = "string", attention_first = "boolean"})
   local w, out, incoming, start, ending, last = namings.open(weights, options), table.unpack(STEPS, 5)
   return Stack.new(w):add_blocks(
      options.attention_first and {start, ending, out, incoming, last} or {out, incoming, start, ending, last}, w)
end

--- Opens AlphaFold's weights, from any of its published layouts, under OpenFold's names. What OpenFold's trunk lacks
--- keeps DeepMind's name, with dots, and with its matrices as [outputs, inputs].
--- ```lua fragment
--- local w = require("vlakern.models.evoformer").weights "params_model_1.npz"
--- print(w:count "evoformer.blocks", w["structure_module.initial_projection.weight"])
--- ```
---@param weights string|table|vlakern.Weights as for `weights.open`
---@param options {dtype: string?, device: string?}?
---@return vlakern.Weights
function evoformer.weights(weights, options)
   return namings.open(weights, check.options(options, {dtype = "string", device = "string"}))
end

--- Packs a monomer model, DeepMind's or OpenFold's, up to its distogram. Called on `evoformer.features`, it gives `m`
--- and `z` in `dtype`, and `single`, `distogram` (logits) and `contacts` (the chance of under 8 Å) in float32 at least.
--- ```lua fragment
--- local evoformer = require "vlakern.models.evoformer"
--- local trunk = evoformer.trunk "params_model_1.npz"
--- print(trunk(evoformer.features(evoformer.read_alignment "protein.a3m")).contacts)
--- ```
---@param weights string|table|vlakern.Weights as for `weights.open`
---@param options {dtype: string?, device: string?}?
---@return evoformer.Trunk
function evoformer.trunk(weights, options)
   options = check.options(options, {dtype = "string", device = "string"})
   return require("vlakern.models.evoformer.trunk").new(STEPS, namings.open(weights, options))
end

evoformer.read_alignment = require("vlakern.formats.alignment").read
evoformer.features = require "vlakern.models.evoformer.features"

return check.publish(evoformer, "vlakern.evoformer")
