-- A causal pre-norm transformer block: torch.nn.TransformerEncoderLayer with norm_first=True and activation="gelu".
-- Usage: ./run repl examples/transformer.lua INPUT [OUTPUT.npy]
-- INPUT holds the layer's state dict, `heads`, and `x` of [batch, length, width].
local vk = require "vlakern"
local nn = vk.nn

assert(arg[1], "usage: transformer.lua INPUT [OUTPUT.npy]")
local w = require("vlakern.weights").open(arg[1])

-- A LayerNorm is part of the layer that follows it.
local project = w:pack {norm = w:norm "norm1",
   {weight = w["self_attn.in_proj_weight"], bias = w["self_attn.in_proj_bias"]}}
local out, up, down = w:layer "self_attn.out_proj", w:layer("linear1", {norm = "norm2"}), w:layer "linear2"

local x = w.x
local length = x:size(2)
local causal = vk.full({length, length}, -math.huge, {dtype = x:dtype()}):triu(1)
local q, k, v = nn.linear(x, project):unflatten(-1, {3, w.heads:item(), -1}):unbind(-3)
x = nn.linear(nn.attention(q, k, v, {bias = causal}):flatten(-2), out, {residual = x})
x = nn.linear(nn.linear(x, up):gelu(), down, {residual = x})
if arg[2] then vk.save(arg[2], x) else print(x) end
