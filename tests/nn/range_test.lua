-- Numbers near the ends of the half types, and shapes with one long axis.
local vk = require "vlakern"
local compare = require "tests.nn.compare"
local evoformer = require "vlakern.models.evoformer"
local seeded = require "vlakern.models.evoformer.seeded"
local support = require "tests.support"
local assert_within = require("tests.evoformer.support").assert_within

local nn = vk.nn
local tests = {}

local function choices(device) return device == "cuda" and {"best", "portable", "plain"} or {"best", "plain"} end

-- A norm follows each of these projections, or a mean, so that a trained model may well have them this large.
support.on_devices(tests, "a_block_in_float16_with_large_projections", function(device)
   for pattern, factor in pairs {["tri_mul_out.linear_[ab]_p"] = 60, ["tri_mul_.*linear_[ab]_p"] = 3000,
      ["tri_mul_in.linear_[ab]_p"] = 1e-3, ["outer_product_mean.linear_[12]"] = 300} do
      vk.seed(1)
      local weights, on = seeded.block(nil, device), {device = device}
      for name, t in pairs(weights) do
         if name:find(pattern) then t:mul_(factor) end
         if name:find "linear_out.weight" and pattern:find "outer" then t:div_(300) end
         t:copy_(t:to "float16")
      end
      local m, z = vk.randn({3, 70, 256}, on):to "float16", vk.randn({70, 70, 128}, on):to "float16"
      local _, expected = evoformer.block(weights, {dtype = "float32", device = device})(m, z)
      local block = evoformer.block(weights, {dtype = "float16", device = device})
      for _, choice in ipairs(choices(device)) do
         assert_within(select(2, compare.with_kernels(choice, block, m, z)), expected, 3e-3,
            ("%s x %g, %s, %s"):format(pattern, factor, device, choice))
      end
   end
end)

support.on_devices(tests, "outer_products_past_the_range_of_float16", function(device)
   for _, mean in ipairs {200, 300, 5000} do
      for _, depth in ipairs {1, 5, 64, 300} do
         local function run(dtype)
            vk.seed(2)
            local function random(shape, scale, shift)
               return vk.randn(shape, {device = device}):mul_(scale):add_(shift):to "float16":to(dtype)
            end
            local layer = nn.layer {weight = random({64, 1024}, 0.01, 0), bias = random({64}, 100, 0)}
            return nn.outer_linear(random({depth, 9, 32}, mean / 4, mean), random({depth, 11, 32}, 30, mean), layer,
               {scale = vk.full({}, 1 / depth / mean, {device = device})})
         end
         for _, choice in ipairs(choices(device)) do
            assert_within(compare.with_kernels(choice, run, "float16"), run "float32", 3e-3,
               ("mean %d, depth %d, %s, %s"):format(mean, depth, device, choice))
         end
      end
   end
end)

support.on_devices(tests, "a_fused_norm_far_from_zero", function(device)
   for _, inputs in ipairs {24, 96, 128, 200} do
      compare.kernels(device, "width " .. inputs, function(random)
         local layer = compare.layer(random, {inputs = inputs, outputs = {64}, norm = true})
         return nn.linear(random({70, inputs}, 4, 1000), layer)
      end, {"bfloat16", "float16"})
   end
end)

support.on_devices(tests, "long_rows", function(device)
   for _, shape in ipairs {{1, 1000003}, {3, 40000}, {2, 5001}} do
      for _, dtype in ipairs {"float32", "bfloat16", "float16"} do
         local on = {device = device}
         local x, gain = (vk.randn(shape, on) * 3 + 100):to(dtype), vk.rand({shape[2]}, on)
         local wide = x:to "float64"
         compare.assert_near(nn.layer_norm(x, gain, gain), nn.layer_norm(wide, gain, gain):to "float32", dtype, "norm")
         x[{{}, {1, 3000}}], wide[{{}, {1, 3000}}] = -math.huge, -math.huge
         assert_within(x:softmax(2), wide:softmax(2), support.tolerance[dtype], "softmax")
         local logs = x:log_softmax(2)
         support.assert_equal(logs[{1, 1}], -math.huge)
         assert_within(logs[{{}, {3001, -1}}], wide:log_softmax(2)[{{}, {3001, -1}}], support.tolerance[dtype], "log")
      end
   end
end)

support.on_devices(tests, "few_queries_over_many_keys", function(device)
   for _, case in ipairs {{1, 70001, 32}, {3, 5000, 8}, {130, 3000, 64}} do
      local queries, keys, width = table.unpack(case)
      compare.kernels(device, table.concat(case, " "), function(random)
         local q, k, v = random({queries, 2, width}, 3), random {keys, 2, width}, random({keys, 2, width}, 1, 1)
         local bias = random {keys}
         bias[{{1, 2000}}] = -math.huge
         local mask = compare.mask(random, {keys})
         return nn.attention(q, k, v), nn.attention(q, k, v, {bias = bias, mask = mask, gate = q})
      end, {"bfloat16", "float16"})
   end
end)

return tests
