-- SmolLM2, a Llama decoder, with a cache of keys: continues a prompt by the likeliest token, and prints the new ids.
-- Usage: ./run repl examples/smollm2.lua FOLDER ID,ID,... [COUNT] [LOGITS.npy]
-- FOLDER is HuggingFaceTB/SmolLM2-135M as the hub has it. Ids count from 0, as its tokenizer gives them.
local vk = require "vlakern"
local nn = vk.nn

local ids, count = {}, math.tointeger(tonumber(arg[3] or "20")) or 0
for id in (arg[2] or ""):gmatch "[^%s,%[%]]+" do
   ids[#ids + 1] = assert(math.tointeger(tonumber(id)), "not a token's id: " .. id)
end
assert(ids[1] and count > 0, "usage: smollm2.lua FOLDER ID,ID,... [COUNT] [LOGITS.npy]")

local w = require("vlakern.weights").open(arg[1], {dtype = "float32"})
assert(w:setting("model_type", "string") == "llama" and not w:config().rope_scaling, "needs Llama, no rope_scaling")
local eps, key_heads = w:setting("rms_norm_eps", "number"), w:setting("num_key_value_heads", "integer")
local width = w:setting("hidden_size", "integer") // w:setting("num_attention_heads", "integer")
local frequencies = 1 / w:setting("rope_theta", "number") ^ (vk.arange(0, width // 2 - 1) * 2 / width)
local angles = vk.outer(vk.arange(0, #ids + count - 1), frequencies)

local embedding, blocks = w["model.embed_tokens.weight"], {}
local head = w:layer(w:has "lm_head.weight" and "lm_head" or "model.embed_tokens", {rms_norm = "model.norm", eps = eps})
for i = 1, w:count "model.layers" do
   local b = w:under("model.layers." .. i - 1)
   local gated = {weight = vk.cat({b:get "mlp.up_proj.weight", b:get "mlp.gate_proj.weight"}, 1), bias = false}
   blocks[i] = {
      project = b:pack {b:unbiased "self_attn.q_proj", b:unbiased "self_attn.k_proj", b:unbiased "self_attn.v_proj",
         rms_norm = b:get "input_layernorm.weight", eps = eps},
      up = b:pack {gated, act = "swiglu", rms_norm = b:get "post_attention_layernorm.weight", eps = eps},
      out = b:layer "self_attn.o_proj", down = b:layer "mlp.down_proj",
      keys = vk.empty {#angles, key_heads, width}, values = vk.empty {#angles, key_heads, width},
   }
end
w:finish()

--- Takes the tokens from `first` on into the cache, and gives the logits of the next one.
local function step(first)
   local new, seen = {{first, #ids}}, {{1, #ids}}
   local function heads(t) return t:unflatten(-1, {-1, width}) end
   local x = embedding:index_select(1, vk.tensor(ids, {dtype = "int64"})[new] + 1)
   for _, block in ipairs(blocks) do
      local q, k, v = nn.linear(x, block.project)
      q, k = nn.rotary(heads(q), angles[new]), nn.rotary(heads(k), angles[new])
      block.keys[new], block.values[new] = k, heads(v)
      local mixed = nn.attention(q, block.keys[seen], block.values[seen], {causal = true})
      x = nn.linear(mixed:flatten(-2), block.out, {residual = x})
      x = nn.mlp(x, block.up, block.down, {residual = x})
   end
   return nn.linear(x[-1], head)
end

local logits = {}
for i = 1, count do
   logits[i] = vk.scope(step, i == 1 and 1 or #ids)
   ids[#ids + 1] = logits[i]:argmax():item() - 1
end
print(table.concat(ids, ",", #ids - count + 1))
if arg[4] then vk.save(arg[4], vk.stack(logits, 1)) end
