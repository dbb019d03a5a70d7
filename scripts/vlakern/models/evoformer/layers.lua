-- Packs one block's weights, under OpenFold's names, into the layers that its sublayers call. Random weights are drawn
-- as they are read, so the order of reading decides what a seed gives.
local vk = require "vlakern"
local check = require "vlakern.check"

--- Queries, keys and values in one layer, with `extra` after them; the gate; and the output projection.
---@param w vlakern.Weights
---@param norm vlakern.Tensor[]
---@param heads integer
---@param extra vlakern.LinearWeights?
---@return table
local function attention(w, norm, heads, extra)
   local width = #norm[1]
   local query = w:unbiased("linear_q", extra and "pair_hidden" or "c_m", width)
   local hidden = #query.weight
   if hidden % heads ~= 0 then
      check.fail("%slinear_q.weight has %d rows, which do not make %d heads", w.prefix, hidden, heads)
   end
   -- With the scores' scale in the weights, the kernel can start its sums from the bias as it is.
   query.weight = query.weight:to(w.dtype == "float64" and w.dtype or "float32") / math.sqrt(hidden // heads)
   return {
      heads = heads,
      biases_itself = extra ~= nil,
      project = w:pack {
         norm = norm, query, w:unbiased("linear_k", hidden, width), w:unbiased("linear_v", hidden, width), extra,
      },
      gate = w:pack {w:linear("linear_g", hidden, width), norm = norm},
      out = w:pack {w:linear("linear_o", width, hidden)},
   }
end

---@param w vlakern.Weights
---@param m_norm vlakern.Tensor[]
---@param z_norm vlakern.Tensor[]
---@return table
local function row_attention(w, m_norm, z_norm)
   local bias = w:unbiased("linear_z", "msa_heads", #z_norm[1])
   local row = attention(w:under "mha", m_norm, #bias.weight)
   row.bias = w:pack {bias, norm = z_norm}
   return row
end

---@param w vlakern.Weights
---@param c_m integer
---@param heads integer
---@return table
local function global_attention(w, c_m, heads)
   local norm, a = w:norm("layer_norm_m", c_m), w:under "global_attention"
   local query = a:unbiased("linear_q", "c_m", c_m)
   local width = #query.weight // heads
   return {
      heads = heads,
      query = a:pack {a:unbiased("linear_q", heads * width, c_m), norm = norm},
      project = a:pack {a:unbiased("linear_k", width, c_m), a:unbiased("linear_v", width, c_m), norm = norm},
      gate = a:pack {a:linear("linear_g", heads * width, c_m), norm = norm},
      out = a:pack {a:linear("linear_o", c_m, heads * width)},
   }
end

---@param w vlakern.Weights
---@param width integer
---@param hidden string the name of the hidden layer's size
---@return table
local function transition(w, width, hidden)
   local norm, up = w:norm("layer_norm", width), w:linear("linear_1", hidden, width)
   return {up = w:pack {up, norm = norm, act = "relu"}, down = w:pack {w:linear("linear_2", width, #up.weight)}}
end

---@param w vlakern.Weights
---@param c_m integer
---@param c_z integer
---@return table
local function outer_product_mean(w, c_m, c_z)
   local norm, left = w:norm("layer_norm", c_m), w:linear("linear_1", "outer", c_m)
   local width = #left.weight
   return {
      project = w:pack {left, w:linear("linear_2", width, c_m), norm = norm},
      out = w:pack {w:linear("linear_out", c_z, width * width)},
   }
end

--- The values' rows and then the gates' of side "a" or "b". Multimer version 3 stores both sides together.
---@param w vlakern.Weights
---@param side string
---@param hidden integer
---@param c_z integer
---@return vlakern.LinearWeights
local function gated_side(w, side, hidden, c_z)
   local fused = w:has "linear_ab_p.weight"
   local name, rows = "linear_" .. (fused and "ab" or side), fused and 2 * hidden or hidden
   local values, gates = w:linear(name .. "_p", rows, c_z), w:linear(name .. "_g", rows, c_z)
   local first = fused and side == "b" and hidden + 1 or 1
   local function joined(key)
      return vk.cat({values[key]:narrow(1, first, hidden), gates[key]:narrow(1, first, hidden)}, 1)
   end
   return {weight = joined "weight", bias = joined "bias"}
end

--- Divides a side's values, in place, by the power of two that keeps them within ±1 whatever their input, and returns
--- that. The sums of their products then fit float16.
---@param side vlakern.LinearWeights
---@param norm vlakern.Tensor[]
---@return number
local function bound_values(side, norm)
   side.weight, side.bias = side.weight:to "float32", side.bias:to "float32"
   local weight, bias = side.weight:chunk(2), side.bias:chunk(2)
   local gain, shift = norm[1]:to("float32", weight:device()), norm[2]:to("float32", weight:device())
   local largest = ((weight * gain):norm(2) * math.sqrt(#gain) + (weight:matmul(shift) + bias):abs()):amax():item()
   local divisor = largest > 0 and largest < math.huge and 2 ^ math.ceil(math.log(largest, 2)) or 1
   weight:div_(divisor)
   bias:div_(divisor)
   return divisor
end

---@param w vlakern.Weights
---@param c_z integer
---@return table
local function triangle_multiplication(w, c_z)
   local norm = w:norm("layer_norm_in", c_z)
   local hidden = w:has "linear_ab_p.weight" and #w:norm("layer_norm_out", "triangle")[1]
      or #w:linear("linear_a_p", "triangle", c_z).weight
   local a, b = gated_side(w, "a", hidden, c_z), gated_side(w, "b", hidden, c_z)
   -- The norm that follows cancels any scale but that of its epsilon.
   local eps = 1e-5 / (w.dtype == "float16" and bound_values(a, norm) * bound_values(b, norm) or 1) ^ 2
   return {
      project = w:pack {a, b, norm = norm, act = "glu"},
      out = w:pack {norm = w:norm("layer_norm_out", hidden), w:linear("linear_z", c_z, hidden), eps = eps},
      gate = w:pack {w:linear("linear_g", c_z, c_z), norm = norm},
   }
end

---@param w vlakern.Weights
---@param c_z integer
---@return table
local function triangle_attention(w, c_z)
   local norm, bias = w:norm("layer_norm", c_z), w:unbiased("linear", "pair_heads", c_z)
   return attention(w:under "mha", norm, #bias.weight, bias)
end

local layers = {}

--- The layers of a block's pair half, each under its OpenFold name, with its width.
---@param w vlakern.Weights
---@param _ integer? the width of m, which it lacks
---@param c_z integer? the width that it must have
---@return table
function layers.pair(w, _, c_z)
   local pair = w:under "pair_stack"
   c_z = #pair:get("tri_mul_out.layer_norm_in.weight", {c_z or "c_z"})
   return {
      c_z = c_z,
      tri_mul_out = triangle_multiplication(pair:under "tri_mul_out", c_z),
      tri_mul_in = triangle_multiplication(pair:under "tri_mul_in", c_z),
      tri_att_start = triangle_attention(pair:under "tri_att_start", c_z),
      tri_att_end = triangle_attention(pair:under "tri_att_end", c_z),
      pair_transition = transition(pair:under "pair_transition", c_z, "pair_transition_hidden"),
   }
end

--- The same for a whole block.
---@param w vlakern.Weights
---@param c_m integer?
---@param c_z integer?
---@return table
function layers.block(w, c_m, c_z)
   local m_norm = w:norm("msa_att_row.layer_norm_m", c_m or "c_m")
   local z_norm = w:norm("msa_att_row.layer_norm_z", c_z or "c_z")
   c_m, c_z = #m_norm[1], #z_norm[1]
   local row, column = row_attention(w:under "msa_att_row", m_norm, z_norm), w:under "msa_att_col._msa_att"
   local block = {
      c_m = c_m,
      msa_att_row = row,
      msa_att_col = w:has "msa_att_col.layer_norm_m.weight" and global_attention(w:under "msa_att_col", c_m, row.heads)
         or attention(column:under "mha", column:norm("layer_norm_m", c_m), row.heads),
      msa_transition = transition(w:under "msa_transition", c_m, "msa_transition_hidden"),
      outer_product_mean = outer_product_mean(w:under "outer_product_mean", c_m, c_z),
   }
   for name, sublayer in pairs(layers.pair(w, c_m, c_z)) do block[name] = sublayer end
   return block
end

return layers
