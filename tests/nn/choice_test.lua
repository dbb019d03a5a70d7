-- Which kernel runs: the table in docs/nn.md. Any of them gives the right answer, so no other test would notice that a
-- fast one had stopped running.
local lu = require "luaunit"
local vk = require "vlakern"
local compare = require "tests.nn.compare"
local support = require "tests.support"

local nn = vk.nn
local tests = {}

local FUSED = {layer_norm = true, linear = true, mlp = true, chain = true, attention = true, outer_linear = true,
   rotary = true}

local function runs_hopper_kernels()
   local read = vk.kernel "__global__ void architecture(int *to) { *to = __CUDA_ARCH__; }"
   local architecture = read(vk.zeros({1}, {dtype = "int32", device = "cuda"}), {threads = 1}):item()
   return architecture == 900 and vk.info().cuda:find "architectures.* 90" ~= nil
end

-- The column of the table that holds under each choice of kernels.
local function columns_on(device)
   if device == "cpu" then return {best = "cpu", portable = "cpu", plain = "plain"} end
   return {best = runs_hopper_kernels() and "hopper" or "any_card", portable = "any_card", plain = "plain"}
end

-- "kernel:variant" for each fused kernel and product that `fn` launches.
local function launches(choice, fn)
   local found = {}
   for _, launch in ipairs(compare.with_kernels(choice, vk.profile, fn, {warmup = 0, ceilings = false}).kernels) do
      if FUSED[launch.kernel] or launch.kernel == "gemm" then
         found[#found + 1] = launch.kernel .. ":" .. launch.variant
      end
   end
   return found
end

-- Each row of the table: what runs for the shapes that it names, and the products in the op's formula.
local ROWS = {
   linear = {hopper = "linear:sm90", any_card = "linear:sm80", cpu = "linear:cpu", products = 1,
      float32 = "linear:cublas"},
   wide_linear = {hopper = "linear:sm90_wide", any_card = "linear:cublas", cpu = "linear:cpu", products = 1},
   few_rows = {hopper = "linear:few_rows", any_card = "linear:few_rows", cpu = "linear:cpu", products = 1},
   gated_linear = {hopper = "linear:sm90", any_card = "linear:sm80", cpu = "linear:cpu linear:cpu",
      products = 2, float32 = "linear:cublas linear:cublas"},
   mlp = {hopper = "mlp:sm90", any_card = "mlp:sm80", cpu = "linear:cpu linear:cpu", products = 2,
      float32 = "linear:cublas linear:cublas"},
   chain = {hopper = "chain:sm90", any_card = "chain:sm80 linear:sm80", cpu = "chain:cpu", products = 3,
      float32 = "linear:cublas linear:cublas linear:cublas"},
   attention = {hopper = "attention:sm90", any_card = "attention:sm80", cpu = "attention:cpu", products = 2,
      float32 = "gemm:cublas gemm:cublas"},
   wide_attention = {hopper = "attention:sm90_wide", any_card = "attention:sm80", cpu = "attention:cpu", products = 2,
      float32 = "gemm:cublas gemm:cublas"},
   few_queries = {hopper = "attention:few_queries", any_card = "attention:few_queries", cpu = "attention:cpu",
      products = 2},
   outer_linear = {hopper = "outer_linear:sm90", any_card = "outer_linear:sm80", cpu = "outer_linear:cpu",
      products = 2, float32 = "gemm:cublas linear:cublas"},
   layer_norm = {hopper = "layer_norm:cuda", any_card = "layer_norm:cuda", cpu = "layer_norm:cpu", products = 0},
   rotary = {hopper = "rotary:cuda", any_card = "rotary:cuda", cpu = "", products = 0},
   matmul = {hopper = "gemm:sm90", any_card = "gemm:cublas", cpu = "gemm:cpu", products = 1},
}

-- Each makes a call from a case's sizes.
local calls = {}

local function layer(random, inputs, outputs, case)
   return compare.layer(random, {inputs = inputs, outputs = {outputs}, norm = case.norm, rms_norm = case.rms_norm,
      act = case.act})
end

function calls.linear(random, case)
   local x, weights = random {case.rows or 20, case.inputs}, layer(random, case.inputs, 64, case)
   local scale = case.scaled and random {#x}
   return function() return nn.linear(x, weights, {scale = scale}) end
end
calls.wide_linear, calls.few_rows = calls.linear, calls.linear

function calls.gated_linear(random, case)
   local x, weights = random {20, case.inputs}, layer(random, case.inputs, 64, case)
   return function() return nn.linear(x, weights, {gate = {x, weights}}) end
end

function calls.mlp(random, case)
   local x = random {20, case.width}
   local up = layer(random, case.width, case.hidden, {act = not case.linear and (case.act or "relu") or nil})
   local down, residuals = layer(random, case.hidden, case.width, {}), {x = x, other = x:clone()}
   return function() return nn.mlp(x, up, down, {residual = residuals[case.residual]}) end
end

function calls.chain(random, case)
   local x, last = random {20, case.width}, layer(random, case.width, 64, case)
   local square = layer(random, case.width, case.width, {})
   local update = {input = x, down = square, [case.gated and "gate" or "up"] = square}
   return function() return nn.chain(x, {update}, last) end
end

function calls.attention(random, case)
   local x, bias = random {3, 20, 4, case.width}, case.biases and random {case.biases, 4, case.queries or 20, 20}
   local keys = case.grouped and random {3, 20, 2, case.width} or x
   local options = {bias = bias, causal = case.causal, scale = case.scale, mask = case.masked and random {20}:gt(0)}
   return function() return nn.attention(x:narrow(2, 1, case.queries or 20), keys, keys, options) end
end
calls.wide_attention, calls.few_queries = calls.attention, calls.attention

function calls.outer_linear(random, case)
   local x = random {case.depth or 4, case.rows or 8, case.width}
   local weights = layer(random, case.width * case.width, case.outputs, {})
   return function() return nn.outer_linear(x, x:narrow(2, 1, 2), weights) end
end

function calls.layer_norm(random, case)
   local x = random {20, 100}
   return function() return (case.rms_norm and nn.rms_norm or nn.layer_norm)(x) end
end

function calls.rotary(random, case)
   local x, angles = random {20, 4, 64}, random {20, case.pairs}
   return function() return nn.rotary(x, angles) end
end

function calls.matmul(random, case)
   local planes = random {128, case.size, 64}:narrow(3, 1, case.size)
   return function() return planes:matmul(planes:transpose(2, 3)) end
end

local TWO_LINEARS, TWO_PORTABLE, FORMULA = "linear:sm90 linear:sm90", "linear:sm80 linear:sm80", ROWS.attention.float32
local SHALLOW = "outer_linear:shallow"

-- A case that names a column lies just outside what the row promises there. One that names a type holds on any GPU in
-- that type, or in the column that it names with it.
local CASES = {
   linear = {
      {inputs = 8}, {inputs = 96}, {inputs = 256}, {inputs = 128, act = "relu"}, {inputs = 128, act = "glu"},
      {inputs = 64, norm = true}, {inputs = 128, norm = true}, {inputs = 256, norm = true},
      {inputs = 96, norm = true},
      {inputs = 100, hopper = "linear:cublas", any_card = "linear:cublas"},
   },
   wide_linear = {
      {inputs = 264}, {inputs = 1280, norm = true, rows = 5}, {inputs = 128, act = "gelu"},
      {inputs = 128, act = "silu"}, {inputs = 128, act = "swiglu", rms_norm = true}, {inputs = 100, norm = true},
      {inputs = 264, scaled = true, hopper = "linear:cublas"}, {inputs = 4096, hopper = "linear:cublas"},
   },
   few_rows = {{inputs = 576, rows = 1, act = "swiglu", rms_norm = true}, {inputs = 64, rows = 4, norm = true}},
   gated_linear = {{inputs = 128}, {inputs = 136, hopper = TWO_LINEARS, any_card = TWO_PORTABLE}},
   mlp = {
      {width = 64, hidden = 128}, {width = 128, hidden = 512, residual = "x"}, {width = 256, hidden = 384},
      {width = 96, hidden = 128, hopper = "mlp:sm80"},
      {width = 128, hidden = 192}, {width = 256, hidden = 192, hopper = "mlp:sm80"},
      {width = 128, hidden = 128, linear = true, hopper = TWO_LINEARS, any_card = TWO_PORTABLE},
      {width = 128, hidden = 128, act = "gelu", hopper = "linear:sm90_wide linear:sm90",
         any_card = "linear:cublas linear:sm80"},
      {width = 128, hidden = 128, residual = "other", hopper = "mlp:sm80"},
   },
   chain = {
      {width = 64}, {width = 128, act = "glu"}, {width = 256, norm = true},
      {width = 128, gated = true, any_card = TWO_PORTABLE},
      {width = 64, act = "glu", hopper = "chain:sm90 linear:sm90"}, {width = 96, hopper = "chain:sm80 linear:sm90"},
   },
   attention = {
      {width = 8}, {width = 16}, {width = 24}, {width = 32}, {width = 8, biases = 1}, {width = 32, biases = 1},
      {width = 32, biases = 3, hopper = "attention:sm80"},
      {width = 32, causal = true, hopper = "attention:sm80"}, {width = 32, scale = 2, hopper = "attention:sm80"},
      {width = 32, scale = 0.1}, {width = 32, scale = 1}, {width = 32, grouped = true, hopper = "attention:sm80"},
      {width = 12, hopper = FORMULA, any_card = FORMULA},
   },
   wide_attention = {
      {width = 40}, {width = 64, masked = true, queries = 5}, {width = 72},
      {width = 128, causal = true, scale = 0.1, grouped = true},
      {width = 64, biases = 1, hopper = "attention:sm80"}, {width = 64, scale = -1, hopper = "attention:sm80"},
      {width = 136, hopper = FORMULA, any_card = FORMULA},
   },
   few_queries = {
      {width = 40, queries = 1, biases = 3}, {width = 128, queries = 4, causal = true, masked = true, grouped = true},
   },
   outer_linear = {
      {width = 32, outputs = 64}, {width = 32, outputs = 128},
      {width = 32, outputs = 96, hopper = ROWS.outer_linear.any_card},
      {width = 32, outputs = 128, rows = 80, bfloat16 = SHALLOW},
      {width = 32, outputs = 128, rows = 64, depth = 24, any_card_bfloat16 = SHALLOW},
      {width = 32, outputs = 128, rows = 64, depth = 25},
      {width = 24, outputs = 128, hopper = ROWS.outer_linear.float32, any_card = ROWS.outer_linear.float32,
         float16 = FORMULA},
   },
   layer_norm = {{}, {rms_norm = true}},
   rotary = {{pairs = 32}, {pairs = 5}},
   matmul = {{size = 50, float16 = "gemm:cublas"}, {size = 56, hopper = "gemm:cublas"}},
}

local function expected(row, case, column, dtype, device)
   if column == "plain" or dtype == "float64" then
      return (device == "cpu" and "gemm:cpu" or "gemm:cublas"):rep(row.products, " ")
   end
   if column ~= "cpu" and dtype == "float32" then return row.float32 or row.any_card end
   return column ~= "cpu" and case[dtype] or case[column .. "_" .. dtype] or case[column] or row[column]
end

for op, row in pairs(ROWS) do
   support.on_devices(tests, op, function(device)
      for choice, column in pairs(columns_on(device)) do
         for _, dtype in ipairs(support.floats) do
            local function random(shape) return vk.randn(shape, {dtype = dtype, device = device}) end
            for number, case in ipairs(CASES[op]) do
               local got = vk.scope(function() return launches(choice, calls[op](random, case)) end)
               lu.assertEquals(table.concat(got, " "), expected(row, case, column, dtype, device),
                  ("case %d, %s, %s"):format(number, dtype, choice))
            end
         end
      end
   end)
end

local BLOCK = {
   hopper = {["linear:sm90"] = 3, ["chain:sm90"] = 6, ["attention:sm90"] = 4, ["outer_linear:sm90"] = 1,
      ["gemm:cublas"] = 2},
   any_card = {["linear:sm80"] = 10, ["chain:sm80"] = 4, ["attention:sm80"] = 4, ["outer_linear:sm80"] = 1,
      ["gemm:cublas"] = 2},
   cpu = {["linear:cpu"] = 3, ["chain:cpu"] = 6, ["attention:cpu"] = 4, ["outer_linear:cpu"] = 1, ["gemm:cpu"] = 2},
}

support.on_devices(tests, "an_evoformer_block_runs_the_fast_kernels", function(device)
   local weights, columns = require("vlakern.models.evoformer.seeded").block(), columns_on(device)
   for _, dtype in ipairs {"bfloat16", "float16"} do
      local on = {dtype = dtype, device = device}
      local block = require("vlakern.models.evoformer").block(weights, on)
      local m, z = vk.randn({5, 19, 256}, on), vk.randn({19, 19, 128}, on)
      for _, choice in ipairs {"best", "portable"} do
         local counts = {}
         for _, name in ipairs(launches(choice, function() return block(m, z) end)) do
            counts[name] = (counts[name] or 0) + 1
         end
         lu.assertEquals(counts, BLOCK[columns[choice]], dtype .. ", " .. choice)
      end
   end
end)

support.on_devices(tests, "the_trace_shows_the_variant", function(device)
   local x = vk.ones({4, 4}, {device = device})
   local trace = vk.profile(function() return x:matmul(x) + 1 end, {ceilings = false}):trace()
   lu.assertStrMatches(trace, "op +kernel +on +variant .*")
   lu.assertStrMatches(trace, ".*\nmatmul +gemm +%b[] float32 +" .. (device == "cpu" and "cpu" or "cublas") .. " .*")
   lu.assertStrMatches(trace, ".*\nadd +map +%b[] float32 +" .. device .. " .*")
end)

return tests
