-- Few rows and long lines: each fused kernel reuses its slots of shared memory, at a size that racecheck can follow.
local vk = require "vlakern"
local compare = require "tests.nn.compare"
local support = require "tests.support"

local nn, layer = vk.nn, compare.layer

local RUNS = {
   linear = function(random, width)
      local x, other = random {70, width}, random {70, 640}
      local plain = layer(random, {inputs = width, outputs = {640}, norm = true})
      return nn.linear(x, plain, {gate = other, residual = other}), nn.linear(x, plain, {gate = {x, plain}}),
         nn.linear(x, layer(random, {inputs = width, outputs = {640, 640}, act = "glu"}))
   end,
   mlp = function(random, width)
      local up = layer(random, {inputs = width, outputs = {1024}, norm = true, act = "relu"})
      return nn.mlp(random {70, width}, up, layer(random, {inputs = 1024, outputs = {width}}))
   end,
   gated_update = function(random, width)
      local up = layer(random, {inputs = width, outputs = {328}, norm = true})
      local down = layer(random, {inputs = 328, outputs = {width}})
      local x, gated = random {70, width}, {up = up, input = random {70, 328}, down = down}
      local transition = {up = layer(random, {inputs = width, outputs = {328}, norm = true, act = "relu"}), down = down}
      return nn.chain(x, {gated}), nn.chain(x, {gated, transition})
   end,
   chain = function(random, width)
      local function square(norm) return layer(random, {inputs = width, outputs = {width}, norm = norm}) end
      local x, wide = random {70, width}, layer(random, {inputs = width, outputs = {648}, norm = true})
      return (nn.chain(x, {{input = x, gate = square(true), down = square(true)}})),
         nn.chain(x, {{input = random {70, 640}, up = layer(random, {inputs = width, outputs = {640}, norm = true}),
            down = layer(random, {inputs = 640, outputs = {width}})}}, wide)
   end,
   attention = function(random, width)
      local keys = 640 + width
      local q, k, v = random {3, 20, 1, 32}, random {3, keys, 1, 32}, random {3, keys, 1, 32}
      local mask = compare.mask(random, {3, keys})
      return nn.attention(q, k, v, {bias = random {1, 20, keys}, mask = mask, gate = q}), nn.attention(q, k, v)
   end,
   wide_linear = function(random, outputs)
      local x, weights = random {70, 584}, layer(random, {inputs = 584, outputs = {outputs}, rms_norm = true})
      return nn.linear(x, weights, {residual = random {70, outputs}}), nn.linear(x[1], weights)
   end,
   wide_attention = function(random, size)
      local keys = random {1, 640 + size, 1, size == 64 and 64 or 128}
      local options = {causal = true, mask = compare.mask(random, {640 + size})}
      return nn.attention(keys:narrow(2, 1, 140), keys, keys, options), nn.attention(keys:narrow(2, 1, 1), keys, keys)
   end,
   one_long_row = function(random, width)
      local keys, row = random {1, 1100 + width, 1, 32}, random {1, 70000 + width}
      return nn.attention(keys:narrow(2, 1, 1), keys, keys), nn.layer_norm(row), row:softmax(-1)
   end,
   outer_linear = function(random, depth)
      local out = layer(random, {inputs = 1024, outputs = {128}})
      return nn.outer_linear(random {depth, 5, 32}, random {depth, 7, 32}, out),
         nn.outer_linear(random {depth // 32, 70, 32}, random {depth // 32, 3, 32}, out)
   end,
}

local tests = {}

for name, run in pairs(RUNS) do
   tests["test_" .. name .. "_cuda"] = function()
      support.need_gpu()
      for _, size in ipairs {64, 128, 256} do
         compare.kernels("cuda", name .. " " .. size, function(random) return run(random, size) end,
            {"bfloat16", "float16"})
      end
   end
end

return tests
