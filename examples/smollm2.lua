-- SmolLM2, a Llama decoder, with a cache of keys: continues a prompt by the likeliest token, and prints the new ids.
-- Usage: ./run repl examples/smollm2.lua FOLDER ID,ID,... [COUNT] [DTYPE] [LOGITS.npy]
-- FOLDER is HuggingFaceTB/SmolLM2-135M as the hub has it. Ids count from 0, as its tokenizer gives them.
local vk = require "vlakern"
local nn = vk.nn

local ids, count = {}, math.tointeger(tonumber(arg[3] or "20")) or 0
for id in (arg[2] or ""):gmatch "[^%s,%[%]]+" do
   ids[#ids + 1] = assert(math.tointeger(tonumber(id)), "not a token's id: " .. id) + 1
end
assert(ids[1] and count > 0, "usage: smollm2.lua FOLDER ID,ID,... [COUNT] [DTYPE] [LOGITS.npy]")

local w = require("vlakern.weights").open(arg[1], {dtype = arg[4] or "float32"})
assert(w:setting("model_type", "string") == "llama" and not w:config().rope_scaling, "needs Llama, no rope_scaling")
local eps, heads = w:setting("rms_norm_eps", "number"), w:setting("num_attention_heads", "integer")
local width, key_heads = w:setting("hidden_size", "integer") // heads, w:setting("num_key_value_heads", "integer")
local frequencies = 1 / w:setting("rope_theta", "number") ^ (vk.arange(0, width // 2 - 1) * 2 / width)
local embedding, blocks, slots = w["model.embed_tokens.weight"], {}, vk.arange(1, #ids + count)
local head = w:layer(w:has "lm_head.weight" and "lm_head" or "model.embed_tokens", {rms_norm = "model.norm", eps = eps})
local cache = vk.zeros({w:count "model.layers", #slots, 2, key_heads, width}, {dtype = embedding:dtype()})
for i = 1, #cache do
   local b = w:under("model.layers." .. i - 1)
   local function joined(first, second) return {weight = vk.cat({b:get(first), b:get(second)}, 1), bias = false} end
   blocks[i] = {out = b:layer "self_attn.o_proj", down = b:layer "mlp.down_proj",
      project = b:pack {joined("self_attn.q_proj.weight", "self_attn.k_proj.weight"), b:unbiased "self_attn.v_proj",
         rms_norm = b:get "input_layernorm.weight", eps = eps},
      up = b:pack {joined("mlp.up_proj.weight", "mlp.gate_proj.weight"), act = "swiglu",
         rms_norm = b:get "post_attention_layernorm.weight", eps = eps}}
end
w:finish()

--- The next token's logits. New keys go to the cache's last slots, so that every step has the same shapes and places.
local function step(tokens, positions)
   local new, angles = {{-#tokens, -1}}, vk.outer(positions - 1, frequencies)
   local options = {causal = true, mask = vk.logical_or(slots:lt(positions[1]), slots:gt(#slots - #tokens))}
   local x = embedding:index_select(1, tokens)
   for i, block in ipairs(blocks) do
      local qk, v = nn.linear(x, block.project)
      local keys, values = cache[i]:unbind(2)
      qk = nn.rotary(qk:unflatten(-1, {-1, width}), angles)
      keys[new], values[new] = qk:narrow(2, heads + 1, key_heads), v:unflatten(-1, {-1, width})
      x = nn.linear(nn.attention(qk:narrow(2, 1, heads), keys, values, options):flatten(-2), block.out, {residual = x})
      x = nn.mlp(x, block.up, block.down, {residual = x})
   end
   return nn.linear(x[-1], head)
end

local replay, logits = vk.capture(step, vk.ones({1}, {dtype = "int64"}), slots[{{1, 1}}]), {}
for i = 1, count do
   local places = {i == 1 and 1 or #ids, #ids}
   local tokens = vk.tensor({table.unpack(ids, places[1])}, {dtype = "int64"})
   logits[i] = vk.scope(i == 1 and step or replay, tokens, slots[{places}])
   cache[{{}, places}] = cache[{{}, {-#tokens, -1}}]
   ids[#ids + 1] = logits[i]:argmax():item()
   print(ids[#ids] - 1)
end
if arg[5] then vk.save(arg[5], vk.stack(logits, 1)) end
