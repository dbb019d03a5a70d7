-- ESM-2, a decoder's token and causal attention, on a GPU. transformers_torch.py is PyTorch's side.
local folder = arg[0]:match "^(.*/)" or ""
dofile(folder .. "../launcher.lua")
local vk = require "vlakern"
local command = require "vlakern.command"
local esm = require "vlakern.models.esm"
local run_peer = require "bench.support.peer"
local wall_clock = require "bench.support.wall_clock"
local weights = require "vlakern.weights"

local UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"
local ESM_650M = {position_embedding_type = "rotary", hidden_size = 1280, intermediate_size = 5120,
   num_attention_heads = 20, num_hidden_layers = 33, layer_norm_eps = 1e-5, token_dropout = true}
local SMOLLM2 = {model_type = "llama", hidden_size = 576, num_attention_heads = 9, num_key_value_heads = 3,
   rms_norm_eps = 1e-5, rope_theta = 1e5}
local NEW_TOKENS = 64

local function shown(number, factor, format) return number and format:format(number * factor) or "-" end

--- By the wall clock, with a wait after each call.
local function seconds_per_call(fn, ...)
   local times = {}
   for i = 0, 5 do
      vk.synchronize()
      local start = vk.clock()
      vk.scope(fn, ...)
      vk.synchronize()
      if i > 0 then times[i] = vk.clock() - start end
   end
   return wall_clock.median(times)
end

--- Pieces of polyubiquitin, each of `tokens` with its <cls> and <eos>.
local function sequences(count, tokens)
   local list = {}
   for i = 1, count do list[i] = UBIQUITIN:rep(tokens // #UBIQUITIN + 2):sub(i, i + tokens - 3) end
   return list
end

local function show_model(name, seconds, peer)
   local best = peer.eager and math.min(peer.eager, peer.compiled)
   print(("%-28s %9.3f %9s %9s %7s"):format(name, 1e3 * seconds, shown(peer.eager, 1e3, "%.3f"),
      shown(peer.compiled, 1e3, "%.3f"), shown(best, 1 / seconds, "%.2fx")))
end

local function time_esm(ask_peer)
   local model = esm.load(weights.random({}, {config = ESM_650M}), {dtype = "bfloat16"})
   for _, size in ipairs {{1, 1024}, {32, 512}} do
      show_model(("ESM-2 650M, %d x %d"):format(table.unpack(size)),
         seconds_per_call(model, sequences(table.unpack(size))), ask_peer("esm", table.unpack(size)))
   end
end

local function smollm2_weights()
   local w = weights.random({}, {config = SMOLLM2})
   local shapes = {["self_attn.q_proj"] = {576, 576}, ["self_attn.k_proj"] = {192, 576},
      ["self_attn.v_proj"] = {192, 576}, ["self_attn.o_proj"] = {576, 576}, ["mlp.up_proj"] = {1536, 576},
      ["mlp.gate_proj"] = {1536, 576}, ["mlp.down_proj"] = {576, 1536}, input_layernorm = {576},
      post_attention_layernorm = {576}}
   for layer = 0, 29 do
      for name, shape in pairs(shapes) do w:get(("model.layers.%d.%s.weight"):format(layer, name), shape) end
   end
   w:get("model.embed_tokens.weight", {49152, 576})
   w:get("model.norm.weight", {576})
   return w
end

--- Runs the example itself, and notes when it prints each token.
local function time_token(ask_peer)
   local prompt, times, last = 448, {}, nil
   local function note()
      times[#times + 1] = last and vk.clock() - last
      last = vk.clock()
   end
   local words = {smollm2_weights(), ("1,"):rep(prompt), NEW_TOKENS, "bfloat16"}
   local globals = setmetatable({arg = words, print = note}, {__index = _G})
   assert(loadfile(folder .. "../../examples/smollm2.lua", "t", globals))()
   show_model("SmolLM2-135M, a token", wall_clock.median(times), ask_peer("token", prompt, NEW_TOKENS))
end

local function time_attention(ask_peer)
   local shapes = {"4x4096x32x32x128", "1x2048x32x8x128", "16x1024x16x16x128", "1x16384x16x16x128", "4x4096x32x32x64"}
   local peer = ask_peer("attention", table.unpack(shapes))
   print(("\n%-28s %9s %9s %9s %7s"):format("causal attention, us", "vlakern", "TFLOP/s", "SDPA", "lead"))
   for _, name in ipairs(shapes) do
      local rows, length, heads, key_heads, width = name:match(("(%d+)"):rep(5, "x"))
      local function random(count)
         return vk.randn({rows + 0, length + 0, count + 0, width + 0}, {dtype = "bfloat16"})
      end
      local q <close>, k, v = random(heads), random(key_heads), random(key_heads)
      local seconds = vk.bench(function() return vk.nn.attention(q, k, v, {causal = true}) end, {runs = 5}).median
      print(("%-28s %9.1f %9.0f %9s %7s"):format(name, 1e6 * seconds, 2e-12 * q:numel() * length / seconds,
         shown(peer[name], 1e6, "%.1f"), shown(peer[name], 1 / seconds, "%.2fx")))
   end
end

local function embeddings(model, batch)
   local results = model(batch)
   for i, result in ipairs(results) do results[i] = result.embeddings end
   return vk.stack(results, 1)
end

--- The kernels' own time, which the host would hide in a small model.
local function compare_trained(path, ask_peer)
   local batch, config = sequences(32, 512), weights.open(path):config()
   local exact, peer = embeddings(esm.load(path), batch), ask_peer("errors", path, table.unpack(batch))
   local function kernel_time(model)
      local total = 0
      for _, launch in ipairs(vk.profile(function() return model(batch) end, {ceilings = false}).kernels) do
         total = total + launch.seconds
      end
      return total
   end
   print(("\n%-28s %9s %9s %9s %9s"):format("trained ESM-2, 32 x 512", "ms", "random", "error", "PyTorch's"))
   for _, dtype in ipairs {"float16", "bfloat16"} do
      local model = esm.load(path, {dtype = dtype})
      local random = esm.load(weights.random({}, {config = config}), {dtype = dtype})
      local loss = ((embeddings(model, batch) - exact):norm() / exact:norm()):item()
      print(("%-28s %9.3f %9.3f %9.2e %9s"):format(dtype, 1e3 * kernel_time(model), 1e3 * kernel_time(random), loss,
         shown(peer[dtype], 1, "%.2e")))
   end
end

command.main {
   name = "bench transformers",
   description = "Times ESM-2 650M, a token of SmolLM2-135M and causal attention, in bfloat16 on a GPU.",
   dtype = false,
   options = function(parser)
      parser:option("--trained", "an ESM-2 model's folder, to compare with random weights and with float32")
      parser:option("--kernels", "which kernels may run", "best"):choices {"best", "portable"}
      parser:flag("--no-peer", "Leave PyTorch out.")
   end,
   run = function(options)
      if options.device == "cpu" then command.fail "this benchmark needs a GPU" end
      local function ask_peer(case, ...)
         local words = {case}
         for i, word in ipairs {...} do words[i + 1] = tostring(word) end
         return options.no_peer and {} or run_peer("transformers_torch.py", words)[case]
      end
      vk.use_kernels(options.kernels)
      print(vk.device_name(options.device))
      print(("\n%-28s %9s %9s %9s %7s"):format("ms", "vlakern", "eager", "compiled", "lead"))
      for _, part in ipairs {time_esm, time_token, time_attention} do vk.scope(part, ask_peer) end
      if options.trained then compare_trained(options.trained, ask_peer) end
   end,
}
