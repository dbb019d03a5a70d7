-- AlphaFold 2's Evoformer block. Algorithm numbers are those of the supplement to Jumper et al. 2021.
-- m is [..., sequences, residues, c_m] and z [..., residues, residues, c_z]; a mask lacks the last axis.
-- In each sublayer, `w` holds its packed layers; a projection's LayerNorm is part of its layer. m and z are streams,
-- to which it adds updates as `nn.chain` takes them. `cut` has one piece unless memory is short.
local vk = require "vlakern"
local check = require "vlakern.check"
local namings = require "vlakern.models.evoformer.namings"
local Stack = require "vlakern.models.evoformer.stack"

local nn = vk.nn
local evoformer = {}

-- As nn.linear pads the lines of its planes.
local PLANE_PITCH = 16

local ROWS, COLUMNS = 1, 2

--- Algorithms 7, 8, 13 and 14: gated attention within each row or column of x. The pair bias is given, or projected
--- from x itself, or absent.
---@param w table
---@param cut vlakern.Cut
---@param x evoformer.Stream
---@param lines integer ROWS or COLUMNS
---@param mask vlakern.Tensor?
---@param pair_bias vlakern.Tensor?
local function attend(w, cut, x, lines, mask, pair_bias)
   -- Columns are the rows of a transpose, which is a view.
   local function turned(t, last) return t and lines == COLUMNS and t:transpose(last - 1, last) or t end
   local function heads(t) return turned(t, -2):unflatten(-1, {w.heads, -1}) end
   if w.biases_itself and cut.count > 1 then
      pair_bias = cut:join(#x.x, function(part) return select(4, nn.linear(part(x:value()), w.project)) end)
   end
   x:by_pieces(cut, lines, function(piece, part)
      local mixed = vk.scope(function()
         local q, k, v, own_bias = piece:project(w.project)
         local bias = turned(pair_bias or own_bias, -2)
         return nn.attention(heads(q), heads(k), heads(v),
            {scale = 1, bias = bias and bias:movedim(-1, -3):unsqueeze(-4), mask = turned(part(mask, lines), -1)})
      end)
      piece:add {input = turned(mixed:flatten(-2), -2), up = w.gate, down = w.out}
   end)
end

--- Algorithm 19. A column has one query a head, the masked mean of its own, and one key for all heads.
---@param w table
---@param cut vlakern.Cut
---@param m evoformer.Stream
---@param msa_mask vlakern.Tensor?
local function attend_globally(w, cut, m, msa_mask)
   m:by_pieces(cut, COLUMNS, function(piece, part)
      local mask = part(msa_mask, COLUMNS)
      local q = piece:project(w.query, {scale = mask}):mean(-3)
      if mask then q = q / (mask:mean(-2):unsqueeze(-1) + 1e-10) end
      local k, v = piece:project(w.project)
      local function one_head(t) return t:transpose(-3, -2):unsqueeze(-2) end
      local mixed = nn.attention(q:to(k:dtype()):unflatten(-1, {w.heads, 1, -1}), one_head(k), one_head(v),
         {mask = mask and mask:transpose(-2, -1)})
      piece:add {input = mixed:flatten(-3):unsqueeze(-3), up = w.gate, down = w.out}
   end)
end

--- Algorithms 9 and 15.
---@param w table
---@param cut vlakern.Cut
---@param x evoformer.Stream
local function transition(w, cut, x)
   x:by_pieces(cut, ROWS, function(piece) piece:add {up = w.up, down = w.down} end)
end

--- One over the number of sequences that have both residues of each pair. It is the same in every block.
---@param s evoformer.State
---@return vlakern.Tensor
local function pair_shares(s)
   local m, mask = s.m.x, s.msa_mask
   local wide = {dtype = m:dtype() == "float64" and "float64" or "float32", device = m:device()}
   local count = mask and mask:transpose(-2, -1):matmul(mask) or vk.full({}, m:size(-3), wide)
   return count:add_(1e-3):reciprocal_()
end

--- Algorithm 10.
---@param w table
---@param cut vlakern.Cut
---@param s evoformer.State
local function outer_product_mean(w, cut, s)
   local shares, a, b = s.shares or pair_shares(s), s.m:project(w.project, {scale = s.msa_mask})
   s.z:by_pieces(cut, ROWS, function(piece, part)
      piece:set(nn.outer_linear(part(a, 2), b, w.out, {scale = part(shares), residual = piece:value()}))
   end)
end

--- Algorithms 11 (outgoing edges: Σₖ aᵢₖ bⱼₖ) and 12 (incoming edges: Σₖ aₖᵢ bₖⱼ), a product for each channel.
--- A piece of rows needs all of b in the first, and a piece of columns all of a in the second.
---@param w table
---@param cut vlakern.Cut
---@param z evoformer.Stream
---@param lines integer ROWS for outgoing edges, COLUMNS for incoming ones
---@param mask vlakern.Tensor?
local function triangle_multiplication(w, cut, z, lines, mask)
   local function planes(a, b) return a:movedim(-1, 1), b:movedim(-1, 1) end
   local all = cut.count > 1 and cut:join(#z.x, function(part)
      return (select(3 - lines, planes(nn.linear(part(z:value()), w.project, {scale = part(mask), planar = true}))))
   end, 2, PLANE_PITCH)
   z:by_pieces(cut, lines, function(piece, part)
      local a, b = planes(piece:project(w.project, {scale = part(mask, lines), planar = true}))
      local product = lines == ROWS and a:matmul((all or b):transpose(-2, -1)) or (all or a):transpose(-2, -1):matmul(b)
      piece:add {input = product:movedim(1, -1), down = w.out, gate = w.gate}
   end)
end

--- Algorithm 6, in order.
---@type evoformer.Step[]
local STEPS = {
   {name = "msa_att_row", updates = "m",
      run = function(w, cut, s) attend(w, cut, s.m, ROWS, s.msa_mask, s.z:project(w.bias)) end},
   {name = "msa_att_col", updates = "m", run = function(w, cut, s)
      if w.query then attend_globally(w, cut, s.m, s.msa_mask) else attend(w, cut, s.m, COLUMNS, s.msa_mask) end
   end},
   {name = "msa_transition", updates = "m", run = function(w, cut, s) transition(w, cut, s.m) end},
   {name = "outer_product_mean", updates = "z", run = outer_product_mean,
      prepare = function(s) s.shares = pair_shares(s) end},
   {name = "tri_mul_out", updates = "z",
      run = function(w, cut, s) triangle_multiplication(w, cut, s.z, ROWS, s.pair_mask) end},
   {name = "tri_mul_in", updates = "z",
      run = function(w, cut, s) triangle_multiplication(w, cut, s.z, COLUMNS, s.pair_mask) end},
   {name = "tri_att_start", updates = "z", run = function(w, cut, s) attend(w, cut, s.z, ROWS, s.pair_mask) end},
   {name = "tri_att_end", updates = "z", run = function(w, cut, s) attend(w, cut, s.z, COLUMNS, s.pair_mask) end},
   {name = "pair_transition", updates = "z", run = function(w, cut, s) transition(w, cut, s.z) end},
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
