-- The tuned attention kernels against the composition.
local vk = require "vlakern"
local compare = require "tests.nn.compare"
local support = require "tests.support"

local nn = vk.nn
local tests = {}

-- q, k, v and the gate as a projection leaves them: side by side, with the rows or the positions first.
local function projected(random, rows, length, heads, width, by_column)
   local all = by_column and random {length, rows, 4, heads, width}:transpose(1, 2)
      or random {rows, length, 4, heads, width}
   return all:select(3, 1), all:select(3, 2), all:select(3, 3), all:select(3, 4)
end

support.on_devices(tests, "lengths_and_widths", function(device)
   for _, width in ipairs {6, 8, 16, 24, 32, 64, 72, 128} do
      for _, length in ipairs(width == 32 and {1, 7, 17, 43, 64, 128, 257} or {43, 130}) do
         compare.kernels(device, ("width %d, length %d"):format(width, length), function(random)
            local q, k, v, gate = projected(random, 4, length, 2, width, length % 2 == 1)
            local bias, mask = random {length, length, 2}:movedim(3, 1), compare.mask(random, {4, length})
            return nn.attention(q, k, v, {bias = bias, mask = mask, gate = gate}), nn.attention(q, k, v),
               nn.attention(q:narrow(2, 1, (length + 2) // 3), k, v, {mask = mask[1]:to "bool"})
         end)
      end
   end
end)

support.on_devices(tests, "many_rows", function(device)
   local rows = compare.size(device, 10, 301)
   compare.kernels(device, "rows", function(random)
      local q, k, v, gate = projected(random, rows, 200, 4, 32)
      local mask = compare.mask(random, {rows, 200})
      return nn.attention(q, k, v, {bias = random {4, 200, 200}, mask = mask, gate = gate}),
         nn.attention(q, k, v, {mask = mask, gate = gate})
   end)
   -- A last tile of queries that is short, with blocks enough to take several items each.
   for _, width in ipairs {8, 32} do
      compare.kernels(device, "uneven " .. width, function(random)
         local q, k, v = projected(random, rows, 137, 3, width)
         return nn.attention(q * 0.25, k, v, {bias = random {3, 137, 137}, scale = 1}), nn.attention(q, k, v)
      end)
   end
end)

support.on_devices(tests, "a_fully_masked_row_gives_the_mean_of_v", function(device)
   for _, dtype in ipairs {"bfloat16", "float16", "float32"} do
      local function random(shape) return vk.randn(shape, {dtype = dtype, device = device}) end
      local q, k, v = projected(random, 5, 77, 2, 32)
      local mask = vk.ones({5, 77}, {device = device})
      mask[2]:fill_(0)
      local mixed = nn.attention(q, k, v, {bias = random {2, 77, 77} * 30, mask = mask})
      compare.assert_near(mixed[2], v[2]:to "float32":mean(1):expand(77, 2, 32), dtype, dtype)
   end
end)

support.on_devices(tests, "each_batch_or_row_has_its_own_bias", function(device)
   compare.kernels(device, "batch", function(random)
      local q, k, v = random {2, 5, 70, 2, 32}, random {2, 5, 70, 2, 32}, random {2, 5, 70, 2, 32}
      local mask = compare.mask(random, {2, 5, 70})
      return nn.attention(q, k, v, {bias = random {2, 1, 2, 70, 70}, mask = mask}),
         nn.attention(q, k, v, {bias = random {2, 5, 1, 70, 70}, mask = mask[1]}),
         nn.attention(q, k[1][1], v[1][1], {bias = random {70}})
   end)
end)

support.on_devices(tests, "causal", function(device)
   for _, sizes in ipairs {{2, 2, 8}, {1, 70, 32}, {43, 43, 32}, {257, 257, 64}, {300, 600, 16}, {20, 20, 128},
      {3, 300, 64}, {390, 390, 128}, {130, 333, 96}, {200, 1500, 32}} do
      local queries, keys, width = table.unpack(sizes)
      compare.kernels(device, table.concat(sizes, " "), function(random)
         local q, k, v, gate = projected(random, 2, keys, 2, width)
         q, gate = q:narrow(2, 1, queries), gate:narrow(2, 1, queries)
         return nn.attention(q, k, v, {causal = true, gate = gate}), nn.attention(q, k, v, {causal = true}),
            nn.attention(q, k, v, {causal = true, bias = random {queries, keys}, mask = compare.mask(random, {keys})})
      end)
   end
end)

-- The second row is padded on the left, so that its first queries see only hidden keys; the third is all hidden.
support.on_devices(tests, "a_decoders_heads", function(device)
   local many = compare.size(device, 3, 13)
   for _, sizes in ipairs {{1, 700, 64}, {4, 9, 128}, {2, 270, 40}, {5, 129, 64}, {256, 256, 64}, {333, 400, 128}} do
      local queries, keys, width = table.unpack(sizes)
      compare.kernels(device, table.concat(sizes, " "), function(random)
         local q, cache = random {many, queries, 6, width}, random {many, keys, 2, 2, width}
         local k, v, mask = cache:select(3, 1), cache:select(3, 2), compare.mask(random, {many, keys})
         mask[{2, {1, keys - queries // 2}}], mask[3] = 0, 0
         return nn.attention(q, k, v, {causal = true}), nn.attention(q, k, v, {causal = true, mask = mask:to "bool"}),
            nn.attention(q, k, v, {mask = mask}), nn.attention(q, k:narrow(3, 1, 1), v:narrow(3, 1, 1))
      end)
   end
end)

support.on_devices(tests, "keys_after_a_query_may_hold_anything", function(device)
   for _, width in ipairs {32, 64} do
      compare.kernels(device, "width " .. width, function(random)
         local q, k, v = projected(random, 2, 150, 2, width)
         k[{{}, {141, 150}}]:fill_(0 / 0)
         return nn.attention(q, k, v, {causal = true}):narrow(2, 1, 140)
      end)
   end
end)

-- So many scores that the composition takes its queries in two parts.
support.on_devices(tests, "causal_weights_are_those_of_a_triangular_bias", function(device)
   local on = {device = device}
   local q, k = vk.randn({1100, 4, 8}, on), vk.randn({1200, 2, 8}, on)
   local mixed, weights = nn.attention(q, k, k, {causal = true, return_weights = true})
   k = k:repeat_interleave(2, 2)
   local bias = vk.full({1100, 1200}, -math.huge, on):triu(101)
   compare.assert_near(mixed, nn.attention(q, k, k, {bias = bias}), "float32", "the result")
   compare.assert_near(weights, (vk.einsum("qhc,khc->hqk", q, k) / 8 ^ 0.5 + bias):softmax(-1), "float32", "weights")
end)

support.on_devices(tests, "fewer_key_heads_are_as_if_repeated", function(device)
   for _, dtype in ipairs {"bfloat16", "float16", "float32"} do
      for _, rows in ipairs {{}, {3}, {2, 3}, {2, 1, 3}} do
         local function random(...)
            return vk.randn(table.move({...}, 1, 3, #rows + 1, {table.unpack(rows)}), {dtype = dtype, device = device})
         end
         local q, k, v = random(6, 70, 32):transpose(-3, -2), random(90, 2, 32), random(90, 2, 32)
         local all = {bias = random(6, 70, 90), mask = random(90):gt(-1), gate = random(70, 6, 32)}
         for _, options in ipairs {{}, {causal = true}, all} do
            local expected = nn.attention(q, k:repeat_interleave(3, -2), v:repeat_interleave(3, -2), options)
            compare.assert_near(nn.attention(q, k, v, options), expected:to "float32", dtype, dtype .. ", " .. #rows)
         end
      end
   end
end)

support.on_devices(tests, "any_scale", function(device)
   for _, case in ipairs {{0.05, 32}, {0.25, 32}, {-0.125, 32}, {0.2, 64}, {-0.125, 64}, {0, 128}} do
      local scale, width = table.unpack(case)
      compare.kernels(device, "scale " .. scale, function(random)
         local q, k, v = projected(random, 3, 70, 2, width)
         return nn.attention(q, k, v, {scale = scale}), nn.attention(q, k, v, {scale = scale, causal = true})
      end)
   end
   compare.kernels(device, "a scaled q beyond float16", function(random)
      local q, k, v = projected(random, 3, 70, 2, 32)
      return nn.attention(q * 2 ^ 13, k * 2 ^ -14, v, {scale = 1})
   end, {"float16"})
end)

-- The GPU's kernels take their first base from the first keys, and these are the ways in which that can be far off.
support.on_devices(tests, "scores_far_from_the_first_keys", function(device)
   local patterns = {
      late_peak = function(bias) bias[{{}, {3, 9}, 150}]:fill_(200) end,
      mild_late_peak = function(bias) bias[{{}, {3, 9}, 150}]:fill_(13) end,
      mild_hidden_peak = function(bias, mask)
         bias[{{}, {}, 2}]:fill_(12)
         mask[{{}, 2}]:fill_(0)
      end,
      huge = function(bias) bias:sign_():mul_(10000) end,
      hidden_peak = function(bias, mask)
         bias[{{}, {}, 2}]:fill_(300)
         mask[{{}, 2}]:fill_(0)
      end,
      first_excluded = function(bias) bias[{{}, {}, {1, 70}}]:fill_(-1 / 0) end,
      first_lowest = function(bias) bias[{{}, {}, {1, 70}}]:fill_(bias:dtype() == "bfloat16" and -3e38 or -6e4) end,
      left_padding = function(bias) bias[{{}, {}, {1, 100}}]:fill_(-1e4) end,
      window = function(bias)
         local places = vk.arange(1, 160, {device = bias:device()})
         bias:masked_fill_((places:unsqueeze(2) - places):abs():gt(16), -1 / 0)
      end,
      rising = function(bias) bias:copy_(vk.arange(1, 160, {device = bias:device()})) end,
      all_low = function(bias) bias:round_():sub_(200) end,
   }
   for name, shape_scores in pairs(patterns) do
      compare.kernels(device, name, function(random)
         local q, k, v = projected(random, 4, 160, 2, 32)
         local bias, mask = random {2, 160, 160}, compare.mask(random, {4, 160})
         shape_scores(bias, mask)
         return nn.attention(q, k, v, {bias = bias, mask = mask})
      end, {"bfloat16", "float16"})
   end
end)

support.on_devices(tests, "products_of_ten_thousand_stay_finite", function(device)
   compare.kernels(device, "products", function(random)
      local q, k, v = projected(random, 4, 160, 2, 32)
      local wide_q, wide_k, wide_v = projected(random, 1, 160, 2, 64)
      return nn.attention(q * 64, k * 64, v), nn.attention(wide_q * 2 ^ 13, wide_k * 2 ^ 13, wide_v, {scale = 3})
   end, {"bfloat16", "float16"})
end)

support.on_devices(tests, "huge_values_behind_a_late_peak", function(device)
   compare.kernels(device, "values", function(random)
      local q, k, v = projected(random, 2, 100, 1, 32)
      local bias = random {100}
      bias[90] = 75
      return nn.attention(q, k, v * 2 ^ 60, {bias = bias}) * 2 ^ -60
   end, {"bfloat16"})
end)

support.on_devices(tests, "hidden_keys_may_hold_anything", function(device)
   for _, width in ipairs {32, 64} do
      compare.kernels(device, "width " .. width, function(random)
         local q, k, v = projected(random, 4, 100, 2, width)
         local mask = vk.ones({100}, {device = device})
         mask[{{71, 100}}]:fill_(0)
         k[{{}, {71, 100}}]:fill_(0 / 0)
         return nn.attention(q, k, v, {mask = mask}), nn.attention(q:narrow(2, 1, 1), k, v, {mask = mask})
      end)
   end
end)

support.on_devices(tests, "a_query_with_no_finite_bias_gives_zero", function(device)
   for _, dtype in ipairs(support.floats) do
      for _, choice in ipairs {"best", "portable", "plain"} do
         local on = {dtype = dtype, device = device}
         local x, bias = vk.ones({70, 2, 32}, on), vk.zeros({70, 70}, on)
         bias[3] = -math.huge
         local mixed = compare.with_kernels(choice, nn.attention, x, x, x, {bias = bias})
         support.assert_close(mixed[{{2, 4}, 1, 1}], {1, 0, 1})
      end
   end
end)

support.on_devices(tests, "the_lowest_finite_bias_hides_nothing", function(device)
   compare.kernels(device, "lowest", function(random, dtype)
      local q, k, v = projected(random, 4, 100, 2, 32)
      return nn.attention(q, k, v, {bias = vk.full({100}, -2 ^ 127, {dtype = dtype, device = device})})
   end, {"bfloat16"})
end)

support.on_devices(tests, "an_additive_mask_is_refused", function(device)
   for _, dtype in ipairs(support.floats) do
      for _, case in ipairs {{-math.huge, 70, 32}, {-1e4, 70, 32}, {-1e4, 70, 64}, {-1e4, 1, 64}} do
         local hidden, queries, width = table.unpack(case)
         local x = vk.ones({2, 70, 2, width}, {dtype = dtype, device = device})
         local mask = vk.zeros({2, 70}, {device = device})
         mask[{2, 70}] = hidden
         support.assert_raises("mask has a negative value", function()
            nn.attention(x:narrow(2, 1, queries), x, x, {mask = mask})
            vk.synchronize()
         end)
      end
   end
end)

function tests.test_5120_keys_cuda()
   support.need_gpu()
   compare.kernels("cuda", "deep", function(random)
      local q, k, v, gate = projected(random, 2, 5120, 2, 32, true)
      return nn.attention(q, k, v, {mask = compare.mask(random, {2, 5120}), gate = gate})
   end, {"bfloat16", "float16"})
end

function tests.test_a_million_keys_lose_no_weight_cpu()
   local on = {device = "cpu"}
   local k = vk.randn({1 << 20, 1, 1}, on)
   support.assert_close(vk.nn.attention(vk.full({1, 1, 1}, 0.001, on), k, vk.ones_like(k)), {{{1}}}, 2e-5)
end

return tests
