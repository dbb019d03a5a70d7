-- A causal pre-norm transformer block: torch.nn.TransformerEncoderLayer with norm_first=True and activation="gelu".
-- Usage: ./run repl examples/transformer.lua INPUT [OUTPUT.npy]
-- INPUT holds the layer's state dict, `heads`, and `x` of [batch, length, width].
local vk = require "vlakern"

assert(arg[1], "usage: transformer.lua INPUT [OUTPUT.npy]")
local w = vk.load(arg[1])

local function linear(x, prefix)
   return x:matmul(w[prefix .. "weight"]:t()) + w[prefix .. "bias"]
end

local function layer_norm(x, prefix)
   local mean, variance = x:mean(-1, {keepdim = true}), x:var(-1, {keepdim = true, correction = 0})
   return (x - mean) * (variance + 1e-5):rsqrt() * w[prefix .. "weight"] + w[prefix .. "bias"]
end

local function attention(x)
   local q, k, v = linear(x, "self_attn.in_proj_"):unflatten(-1, {3, w.heads:item(), -1}):unbind(-3)
   local scores = vk.einsum("bihc,bjhc->bhij", q, k) / math.sqrt(q:size(-1))
   local future = vk.ones({x:size(2), x:size(2)}, {dtype = "bool"}):triu(1)
   local weights = scores:masked_fill(future, -math.huge):softmax(-1)
   return linear(vk.einsum("bhij,bjhc->bihc", weights, v):flatten(-2), "self_attn.out_proj.")
end

local x = w.x + attention(layer_norm(w.x, "norm1."))
x = x + linear(linear(layer_norm(x, "norm2."), "linear1."):gelu(), "linear2.")
if arg[2] then vk.save(arg[2], x) else print(x) end
