-- Runs the sublayers of one block, or of several in turn, on checked inputs and in flat memory.
local vk = require "vlakern"
local check = require "vlakern.check"
local packers = require "vlakern.models.evoformer.layers"
local pieces = require "vlakern.pieces"
local Stream = require "vlakern.models.evoformer.stream"

---@class evoformer.State
---@field m evoformer.Stream
---@field z evoformer.Stream
---@field msa_mask vlakern.Tensor?
---@field pair_mask vlakern.Tensor?
---@field shares vlakern.Tensor?

---@class evoformer.Step
---@field name string
---@field updates "m"|"z"
---@field prepare fun(s: evoformer.State)? adds to s what all the blocks share
---@field run fun(w: table, cut: vlakern.Cut, s: evoformer.State)

---@class evoformer.Sublayer
---@field name string
---@field updates string
---@field run function
---@field package step evoformer.Step
---@field package layers table

---@class evoformer.Stack
---@field c_m integer
---@field c_z integer
---@field dtype string
---@field device string
---@field blocks integer
---@field opm_first boolean?
---@field fused boolean? whether the weights had the layout of multimer version 3
---@field sublayers evoformer.Sublayer[] in order, each with `name`, `updates` ("m" or "z") and `run(s)`
---@overload fun(m: vlakern.Tensor, z: vlakern.Tensor, ...): vlakern.Tensor, vlakern.Tensor
local Stack = {}
Stack.__index = Stack

--- No blocks yet. They will be packed as the type and on the device of `w`.
---@param w vlakern.Weights
---@return evoformer.Stack
function Stack.new(w)
   return setmetatable({dtype = w.dtype, device = w.device, blocks = 0, sublayers = {}}, Stack --[[@as metatable]])
end

local State = {}

function State:__close()
   local _ <close> = self.m
   local _ <close> = self.z
end

--- The tensors of `s`, with m and z as streams.
---@param s table<string, vlakern.Tensor>
---@return evoformer.State
local function state_of(s)
   local m, z = s.m and Stream.new(s.m), s.z and Stream.new(s.z)
   return setmetatable({m = m, z = z, msa_mask = s.msa_mask, pair_mask = s.pair_mask}, State)
end

--- Adds the block whose weights `w` holds. Its widths must be those of the blocks before it.
---@param steps evoformer.Step[]
---@param w vlakern.Weights
---@param opm_first boolean?
---@return evoformer.Stack
function Stack:add_block(steps, w, opm_first)
   local pack = steps[1].updates == "m" and packers.block or packers.pair
   local layers, first = vk.scope(pack, w, self.c_m, self.c_z), #self.sublayers + 1
   for _, step in ipairs(steps) do
      local function run(s, cut)
         local state <close> = state_of(s)
         vk.scope(step.run, layers[step.name], cut or pieces.WHOLE, state)
         return state[step.updates]:value()
      end
      local place = opm_first and step.name == "outer_product_mean" and first or #self.sublayers + 1
      table.insert(self.sublayers, place,
         {name = step.name, updates = step.updates, run = run, step = step, layers = layers[step.name]})
   end
   self.c_m, self.c_z, self.blocks = layers.c_m, layers.c_z, self.blocks + 1
   self.opm_first, self.fused = opm_first, w:has "pair_stack.tri_mul_out.linear_ab_p.weight"
   return self
end

--- Adds the blocks `blocks.0`, `blocks.1` and so on, of which there must be one at least.
---@param steps evoformer.Step[]
---@param w vlakern.Weights
---@param opm_first boolean?
---@return evoformer.Stack
function Stack:add_blocks(steps, w, opm_first)
   for block = 0, math.max(w:count "blocks", 1) - 1 do self:add_block(steps, w:under("blocks." .. block), opm_first) end
   return self
end

--- The inputs, checked, in the stack's type and on its device. An absent mask hides nothing.
---@param stack evoformer.Stack
---@param given table<string, vlakern.Tensor>
---@return table<string, vlakern.Tensor>
local function prepare(stack, given)
   local m_shape = check.shape("m", given.m, {"...", "sequences", "residues", stack.c_m}):shape()
   if given.m:numel() == 0 then check.fail("m must not be empty, got %s", m_shape) end
   local function take(name, dtype, ...)
      local shape = table.move({...}, 1, 3, #m_shape - 2, table.move(m_shape, 1, #m_shape - 3, 1, {}))
      if given[name] == nil and name ~= "z" then return nil end
      return check.shape(name, given[name], shape):to(dtype, stack.device)
   end
   local sequences, residues = m_shape[#m_shape - 2], m_shape[#m_shape - 1]
   local counting = stack.dtype == "float64" and "float64" or "float32"
   return {
      m = take("m", stack.dtype, sequences, residues, stack.c_m),
      z = take("z", stack.dtype, residues, residues, stack.c_z),
      msa_mask = take("msa_mask", counting, sequences, residues),
      pair_mask = take("pair_mask", counting, residues, residues),
   }
end

--- Advances s = {m, z, msa_mask, pair_mask} through every block, freeing each m and z once it is replaced.
---@param s table<string, vlakern.Tensor>
---@param after_block fun(done: integer, total: integer)?
---@param cut vlakern.Cut? with several pieces, m and z have no batch axes, and are overwritten
function Stack:advance(s, after_block, cut)
   local per_block, state <close> = #self.sublayers // self.blocks, state_of(s)
   if s.m then s.m:free() end
   s.z:free()
   for i, sublayer in ipairs(self.sublayers) do
      if sublayer.step.prepare and i <= per_block then sublayer.step.prepare(state) end
      vk.scope(sublayer.step.run, sublayer.layers, cut or pieces.WHOLE, state)
      if after_block and i % per_block == 0 then check.call_back(after_block, i // per_block, self.blocks) end
   end
   s.m, s.z = state.m and state.m:value(), state.z:value()
end

function Stack:__call(m, z, msa_mask, pair_mask, options)
   local progress = check.options(options, {progress = "function"}).progress
   local s = prepare(self, {m = m, z = z, msa_mask = msa_mask, pair_mask = pair_mask})
   self:advance(s, progress)
   return s.m, s.z
end

Stack.__call = check.named("vlakern.evoformer.stack", Stack.__call, true)

return Stack
