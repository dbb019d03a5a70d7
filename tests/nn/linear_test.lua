-- The tuned kernels of layer_norm, linear, mlp and outer_linear against their compositions.
local vk = require "vlakern"
local compare = require "tests.nn.compare"
local support = require "tests.support"

local nn, layer = vk.nn, compare.layer
local tests = {}

local function on_each(name, variants, run)
   support.on_devices(tests, name, function(device)
      for _, variant in ipairs(variants) do
         compare.kernels(device, table.concat(variant, " "), function(random)
            return run(random, compare.size(device, 3, 47), table.unpack(variant))
         end)
      end
   end)
end

on_each("layer_norm", {{3}, {20}, {128}, {1000}, {2568}}, function(random, outer, width)
   local gain, shift = random {width}, random {width}
   return nn.layer_norm(random({outer, 37, width}, 2, 5), gain, shift),
      nn.layer_norm(random {width, outer, 37}:movedim(1, -1), gain),
      nn.rms_norm(random({outer, 37, width}, 2, 5), gain), nn.rms_norm(random({2, 10 * width}, 2, 5))
end)

on_each("rotary", {{64, 32}, {16, 8}, {24, 12}, {40, 8}}, function(random, outer, width, pairs)
   local x = random {outer, 37, 2, 5, width}:select(3, 2)
   local angles = random({outer, 37, pairs}, 100):to "float32"
   return nn.rotary(x, angles), nn.rotary(x, angles[1], {interleaved = true}), nn.rotary(x:transpose(1, 3), angles[1])
end)

-- As rows, inputs and outputs: one or a few rows, and then narrow and wide blocks in one round and in several.
support.on_devices(tests, "a_transformers_layers", function(device)
   local many = compare.size(device, 150, 4200)
   for _, sizes in ipairs {{1, 576, 200}, {3, 2056, 76}, {5, 264, 8}, {130, 328, 200}, {many, 320, 1000}} do
      local rows, inputs, outputs = table.unpack(sizes)
      compare.kernels(device, table.concat(sizes, " "), function(random)
         local x, residual, results = random({rows, inputs}, 2, 1), random {rows, outputs}, {}
         for i, spec in ipairs {{}, {act = "gelu", norm = true}, {act = "silu"}, {act = "relu", rms_norm = true},
            {act = "swiglu", rms_norm = true, outputs = {2 * outputs}}, {act = "glu", outputs = {2 * outputs}}} do
            spec.inputs, spec.outputs = inputs, spec.outputs or {outputs}
            results[i] = nn.linear(x, layer(random, spec), {residual = i % 2 == 1 and residual or nil})
         end
         local batch = random {2, rows + 1, inputs}:narrow(2, 1, rows)
         local plain = layer(random, {inputs = inputs, outputs = {outputs}})
         return nn.linear(batch, plain, {planar = true}), table.unpack(results)
      end)
   end
end)

-- Through an identity, so that each value meets the activation as it is. A NaN must not be lost.
support.on_devices(tests, "gelu_over_float16s_range", function(device)
   local x = vk.cat({vk.arange(-1300, 1327) / 128, vk.tensor {-65504, -100, 100, 65504}}, 1):to(device):reshape(-1, 8)
   local gelu = nn.layer {weight = vk.eye(8, {device = device}), act = "gelu", dtype = "float16"}
   local got, expected = nn.linear(x:to "float16", gelu):to "float64", x:to "float16":to "float64":gelu()
   support.assert_equal((got - expected):abs():gt(expected:abs() * 5.1e-4 + 1e-6):sum(), 0)
   local spoilt = nn.linear(x:fill_(0 / 0):to "float16", gelu)
   support.assert_equal(spoilt:eq(spoilt):sum(), 0)
end)

support.on_devices(tests, "layer_norm_far_from_zero", function(device)
   for _, width in ipairs {100, 4096, 1 << 20} do
      local x = vk.randn({2, width}, {device = device}) + 1000.1
      support.assert_within(nn.layer_norm(x):narrow(2, 1, 100), nn.layer_norm(x:to "float64"):narrow(2, 1, 100), 1e-4)
      support.assert_equal(nn.layer_norm(x:fill_(1000.1)):abs():amax(), 0)
   end
end)

on_each("projections", {{24, 1}, {64, 65}, {72, 7}, {128, 64}, {200, 43}, {256, 700}, {320, 17}},
   function(random, outer, inputs, length)
      local project = layer(random, {inputs = inputs, outputs = {128, 40, 128, 4}, norm = true})
      return nn.linear(random({outer, length, inputs}, 2, 1):transpose(1, 2), project)
   end)

-- The second row is constant; the others' means are far larger than their deviations.
support.on_devices(tests, "rows_far_from_zero", function(device)
   for dtype, mean in pairs {bfloat16 = 100, float16 = 1500} do
      compare.kernels(device, "far", function(random)
         local x = random({70, 256}, 1, mean)
         x[2] = 4096 * 15
         return nn.linear(x, layer(random, {inputs = 256, outputs = {64}, norm = true}))
      end, {dtype})
   end
end)

on_each("epilogue", {{64, 64, 1}, {128, 8, 257}, {256, 256, 601}, {256, 100, 43}, {13, 5, 7}},
   function(random, outer, inputs, outputs, length)
      local shape = {outer, length, outputs}
      local x, residual = random {outer, length, inputs}, random {length, outer, outputs}:transpose(1, 2)
      local plain = layer(random, {inputs = inputs, outputs = {outputs}})
      local rectified = layer(random, {inputs = inputs, outputs = {outputs}, act = "relu"})
      return nn.linear(x, plain, {residual = random(shape)}),
         nn.linear(x, rectified, {scale = random {outer, length}, gate = random(shape), residual = residual}),
         nn.linear(x, plain, {scale = random {length}, residual = random {outputs}})
   end)

on_each("planes_out", {{128, 256, 43}, {128, 256, 320}, {256, 80, 17}, {20, 24, 9}},
   function(random, outer, inputs, rows, length)
      local gated = layer(random, {inputs = inputs, outputs = {rows, rows}, norm = true, act = "glu"})
      local mask = compare.mask(random, {outer, length})
      return nn.linear(random {outer, length, inputs}, gated, {scale = mask, planar = true})
   end)

on_each("planes_in_with_a_gate_layer", {{128, 128, 43}, {128, 128, 704}, {48, 72, 17}, {256, 64, 7}, {12, 20, 9}},
   function(random, outer, inputs, outputs, length)
      local planes = random({inputs, outer, (length + 15) // 16 * 16}, 3):narrow(3, 1, length):movedim(1, -1)
      local z = random {outer, length, outputs}
      local gate = layer(random, {inputs = outputs, outputs = {outputs}, norm = true})
      return nn.linear(planes, layer(random, {inputs = inputs, outputs = {outputs}, norm = true}),
         {gate = {z, gate}, residual = z}), nn.linear(planes, layer(random, {inputs = inputs, outputs = {outputs}}))
   end)

on_each("mlp", {{64, 256, 601}, {128, 512, 601}, {256, 1024, 1}, {256, 384, 601}, {128, 72, 7}, {20, 80, 17}},
   function(random, outer, width, hidden, length)
      local up = layer(random, {inputs = width, outputs = {hidden}, norm = true, act = "relu"})
      local down = layer(random, {inputs = hidden, outputs = {width}})
      local x = random({outer, length + 1, width}, 1, 0.5)
      local inside = x:narrow(2, 2, length)
      return nn.mlp(x, up, down, {residual = x}), nn.mlp(inside, up, down), nn.mlp(x, up, down, {residual = -x})
   end)

-- No kernel knows these activations or the RMS norm, so one that was handed such a layer would leave them out.
for _, act in ipairs {"gelu", "silu", "swiglu", "relu"} do
   on_each("layers_with_" .. act, {{128, 256, 43, "rms_norm"}, {64, 256, 601, "norm"}, {20, 36, 7, "rms_norm"}},
      function(random, outer, width, rows, length, norm)
         local hidden = act == "swiglu" and rows // 2 or rows
         local up = layer(random, {inputs = width, outputs = {rows}, [norm] = true, act = act})
         local plain = layer(random, {inputs = width, outputs = {hidden}})
         local parts = layer(random, {inputs = width, outputs = {rows, 20}, [norm] = true, act = act})
         local x, shape = random({length, outer, width}, 1, 0.5):transpose(1, 2), {outer, length, hidden}
         return nn.mlp(x, up, layer(random, {inputs = hidden, outputs = {width}}), {residual = x}),
            nn.linear(x, up, {scale = random {length}, gate = random(shape), residual = random(shape)}),
            nn.linear(x, plain, {gate = {x, up}}), nn.linear(x, up, {gate = {x, plain}}),
            nn.linear(x, parts, {planar = true})
      end)
end

on_each("outer_linear_with_an_activation", {{"gelu"}, {"swiglu"}}, function(random, outer, act)
   local out = layer(random, {inputs = 1024, outputs = {128}, act = act})
   return nn.outer_linear(random({4, outer, 32}, 0.5), random {4, 9, 32}, out)
end)

support.on_devices(tests, "swiglu_beyond_one_chunk", function(device)
   compare.kernels(device, "chunks", function(random)
      local up = layer(random, {inputs = 16, outputs = {2048}, rms_norm = true, act = "swiglu"})
      return nn.linear(random {compare.size(device, 1100, 17000), 16}, up)
   end, {"float32"})
end)

on_each("outer_linear", {{1, 1, 32, 128}, {19, 43, 32, 128}, {200, 130, 32, 128}, {70, 17, 32, 64}, {9, 7, 5, 20}},
   function(random, outer, depth, columns, width, outputs)
      local rows = 2 * outer + 1
      local a, b = random {depth, rows, width}, random {depth, columns, 2 * width}:narrow(3, width + 1, width)
      local out = layer(random, {inputs = width * width, outputs = {outputs}})
      local scale = random {rows, columns}:to "float32" / math.sqrt(depth)
      return nn.outer_linear(a, b, out, {scale = scale, residual = random {rows, columns, outputs}}),
         nn.outer_linear(vk.stack({a, -a}, 1), vk.stack({b, b}, 1), out)
   end)

-- As depth, rows, columns and outputs. The last has more columns than the GPU takes at a time.
support.on_devices(tests, "outer_linear_of_a_few_sequences", function(device)
   local many = compare.size(device, 9, 701)
   for _, sizes in ipairs {{1, 64, 1, 128}, {3, 131, 70, 72}, {8, 261, 5, 8}, {24, 65, many, 128}} do
      local depth, rows, columns, outputs = table.unpack(sizes)
      compare.kernels(device, table.concat(sizes, " "), function(random)
         local a, b = random {depth, rows, 64}:narrow(3, 33, 32), random {columns, depth, 33}:narrow(3, 2, 32)
         local out = layer(random, {inputs = 1024, outputs = {outputs}})
         local scale, residual = random {rows, columns}:to "float32" / math.sqrt(depth), random {rows, columns, outputs}
         return nn.outer_linear(a, b:transpose(1, 2), out, {scale = scale, residual = residual}),
            nn.outer_linear(a, a, out, {scale = compare.mask(random, {rows}), residual = random {outputs}})
      end, {"bfloat16"})
   end
end)

function tests.test_outer_linear_in_several_squares_and_slabs_cpu()
   compare.kernels("cpu", "squares", function(random)
      local a, b = random {19, 300, 3}:transpose(1, 2), random {300, 5, 35}:transpose(2, 3)
      return nn.outer_linear(a, b, layer(random, {inputs = 15, outputs = {10}, act = "glu"}),
         {scale = random {19, 1}:to "float32" / 17, residual = random {35, 19, 5}:transpose(1, 2)})
   end)
end

on_each("products_of_padded_planes", {{43}, {129}, {301}}, function(random, outer, length)
   local function planes() return random {2 * outer, length, (length + 15) // 16 * 16}:narrow(3, 1, length) end
   local a, b = planes(), planes()
   return a:matmul(b:transpose(2, 3)), a:transpose(2, 3):matmul(b), a:matmul(b)
end)

support.on_devices(tests, "a_scale_of_zero_selects_zero", function(device)
   for _, dtype in ipairs {"bfloat16", "float16", "float32"} do
      local on = {dtype = dtype, device = device}
      local y = nn.linear(vk.full({2, 64}, 1 / 0, on), nn.layer {weight = vk.ones({8, 64}, on)},
         {scale = vk.zeros({2}, on), residual = vk.ones({2, 8}, on)})
      support.assert_equal(y, vk.ones {2, 8})
   end
end)

support.on_devices(tests, "float16_saturates_only_its_result", function(device)
   local on = {dtype = "float16", device = device}
   local y = nn.linear(vk.full({3, 64}, 2048, on), nn.layer {weight = vk.ones({1, 64}, on)},
      {scale = vk.tensor({1, -1, 1 / 128}, on)})
   support.assert_equal(y, {{65504}, {-65504}, {1024}})
end)

support.on_devices(tests, "a_deep_sum_may_pass_float16s_range", function(device)
   compare.kernels(device, "deep", function(random)
      local a, b = random({2000, 3, 32}, 1, 8), random({2000, 5, 32}, 1, 8)
      local scale = vk.tensor(1 / 2000, {device = device})
      return nn.outer_linear(a, b, layer(random, {inputs = 1024, outputs = {64}}), {scale = scale})
   end, {"float16"})
end)

function tests.test_rows_beyond_one_chunk_cuda()
   support.need_gpu()
   compare.kernels("cuda", "chunks", function(random)
      local wide = layer(random, {inputs = 264, outputs = {1024}, norm = true})
      return nn.linear(random {70000, 264}, wide), nn.linear(random {301, 201, 264}:narrow(2, 1, 200), wide)
   end, {"bfloat16"})
end

return tests
