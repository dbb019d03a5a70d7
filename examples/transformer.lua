-- A causal pre-norm transformer block: torch.nn.TransformerEncoderLayer with norm_first=True and activation="gelu".
-- Usage: ./run repl examples/transformer.lua INPUT [OUTPUT.npy]
-- INPUT holds the layer's state dict, `heads`, and `x` of [batch, length, width].
local vk = require "vlakern"
local nn = vk.nn

assert(arg[1], "usage: transformer.lua INPUT [OUTPUT.npy]")
local w = vk.load(arg[1])

-- A linear layer, and the LayerNorm that comes before it, if one does.
local function layer(prefix, norm)
   return nn.layer {weight = w[prefix .. "weight"], bias = w[prefix .. "bias"],
      norm = norm and {w[norm .. "weight"], w[norm .. "bias"]}}
end

local project, out = layer("self_attn.in_proj_", "norm1."), layer "self_attn.out_proj."
local up, down = layer("linear1.", "norm2."), layer "linear2."

local x, length = w.x, w.x:size(2)
local causal = vk.full({length, length}, -math.huge, {dtype = x:dtype()}):triu(1)
local q, k, v = nn.linear(x, project):unflatten(-1, {3, w.heads:item(), -1}):unbind(-3)
x = nn.linear(nn.attention(q, k, v, {bias = causal}):flatten(-2), out, {residual = x})
x = nn.linear(nn.linear(x, up):gelu(), down, {residual = x})
if arg[2] then vk.save(arg[2], x) else print(x) end
