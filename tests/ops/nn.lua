-- vk.nn against plain Lua and PyTorch. tests/nn/ holds the tuned kernels against the compositions at larger sizes.
local vk = require "vlakern"
local array = require "tests.support.array"
local record = require "tests.support.record"
local support = require "tests.support"

local T, nn = record.input, vk.nn

local pytorch = vk.load("tests/data/nn/answers.safetensors", {device = "cpu"})
for name, t in pairs(pytorch) do pytorch[name] = t:totable() end
local function given(name) return T {values = pytorch[name]} end

local function W(outputs, inputs) return T {outputs, inputs, low = -0.4, high = 0.4} end
local function sigmoid(x) return 1 / (1 + math.exp(-x)) end

local function sum(count, term)
   local total = 0
   for i = 1, count do total = total + term(i) end
   return total
end

local function standardized(x, gain, shift, eps)
   return x:along(-1, function(row)
      local mean = sum(#row, function(i) return row[i] end) / #row
      local deviation = math.sqrt(sum(#row, function(i) return (row[i] - mean) ^ 2 end) / #row + (eps or 1e-5))
      local y = {}
      for i = 1, #row do
         y[i] = (row[i] - mean) / deviation * (gain and gain:at(i) or 1) + (shift and shift:at(i) or 0)
      end
      return y
   end, x.shape[#x.shape])
end

local function projected(x, spec)
   if spec.norm then x = standardized(x, spec.norm[1], spec.norm[2], spec.eps) end
   local outputs = spec.weight.shape[1] // (spec.act == "glu" and 2 or 1)
   return x:along(-1, function(row)
      local function unit(o)
         return sum(#row, function(i) return row[i] * spec.weight:at(o, i) end) + (spec.bias and spec.bias:at(o) or 0)
      end
      local y = {}
      for o = 1, outputs do
         y[o] = spec.act == "glu" and unit(o) * sigmoid(unit(outputs + o))
            or spec.act == "relu" and math.max(unit(o), 0) or unit(o)
      end
      return y
   end, outputs)
end

local function finished(y, options)
   local scale, gate, residual = (options or {}).scale, (options or {}).gate, (options or {}).residual
   if scale then
      local column = {table.unpack(scale.shape)}
      column[#column + 1] = 1
      y = array.map(function(a, b) return a * b end, y, scale:reshape(column))
   end
   if gate then
      y = array.map(function(a, b) return a * sigmoid(b) end, y, gate.shape and gate or projected(gate[1], gate[2]))
   end
   return residual and array.map(function(a, b) return a + b end, y, residual) or y
end

-- In cases a layer is written as its spec.
local function call_linear(x, spec, options)
   if options and type(options.gate) == "table" then
      options = {gate = {options.gate[1], nn.layer(options.gate[2])}, residual = options.residual}
   end
   return nn.linear(x, nn.layer(spec), options)
end

local function call_chain(x, specs, spec, options)
   local updates = {}
   for i, update in ipairs(specs) do
      updates[i] = {}
      for name, value in pairs(update) do updates[i][name] = name == "input" and value or nn.layer(value) end
   end
   return nn.chain(x, updates, spec and nn.layer(spec), options)
end

local function chained(x, updates, spec, options)
   for _, update in ipairs(updates) do
      local hidden = update.input or projected(x, update.up)
      if update.input and update.up then hidden = finished(hidden, {gate = {x, update.up}}) end
      x = finished(projected(hidden, update.down), {gate = update.gate and {x, update.gate}, residual = x})
   end
   if spec then return x, finished(projected(x, spec), options) end
   return x
end

local function random(device, ...) return vk.randn({...}, {device = device}) end
local function square_layer(device) return nn.layer {weight = random(device, 4, 4)} end

local function attended(q, k, v, options)
   options = options or {}
   local bias, mask, gate = options.bias, options.mask, options.gate
   local rows, queries, heads, width = table.unpack(q.shape)
   local keys = k.shape[2]
   local function key_head(head) return (head - 1) // (heads // k.shape[3]) + 1 end
   local weights = array.new({rows, heads, queries, keys}, function(row, head, i, j)
      if options.causal and j > keys - queries + i then return -math.huge end
      local product = sum(width, function(d) return q:at(row, i, head, d) * k:at(row, j, key_head(head), d) end)
      return mask and mask:at(row, j) == 0 and -1e9
         or product * (options.scale or width ^ -0.5) + (bias and bias:at(head, i, j) or 0)
   end):along(-1, function(scores)
      local top, shares = math.max(table.unpack(scores)), {}
      local total = sum(keys, function(j) return math.exp(scores[j] - top) end)
      for j = 1, keys do shares[j] = math.exp(scores[j] - top) / total end
      return shares
   end, keys)
   local mixed = array.new(q.shape, function(row, i, head, c)
      return sum(keys, function(j) return weights:at(row, head, i, j) * v:at(row, j, key_head(head), c) end)
         * (gate and sigmoid(gate:at(row, i, head, c)) or 1)
   end)
   if options.return_weights then return mixed, weights end
   return mixed
end

local function attention_case(width, heads, options)
   local queries, keys = {2, 3, heads, width}, {2, 5, 2, width}
   options.bias, options.gate = T {heads, 3, 5}, T(queries)
   options.mask = T {values = {{1, 0, 1, 1, 0}, {0, 0, 0, 0, 0}}, dtype = "bool"}
   return {T(queries), T(keys), T(keys), options}
end

return {
   ["nn.layer"] = {
      dtypes = support.floats,
      covered_by = "tests/nn/linear_test.lua",
      valid = function(device) return {weight = random(device, 4, 3), bias = random(device, 4), act = "glu"} end,
      misuses = {
         {{weight = T {0, 3}}, raises = "weight must be [outputs, inputs], got [0, 3]"},
         {{weight = T {4, 3}, bias = T {3}}, raises = "bias must be [4], got [3]"},
         {{weight = {T {4, 3}, T {4, 2}}}, raises = "weight 2 must be [outputs, 3]"},
         {{weight = T {3, 3}, act = "glu"}, raises = "even number of rows"},
         {{weight = T {3, 3}, act = "swiglu"}, raises = "a swiglu weight must have an even number of rows"},
         {{weight = T {4, 3}, norm = {T {3}}, rms_norm = T {3}}, raises = "give norm or rms_norm, not both"},
         {{weight = T {4, 3}, rms_norm = T {4}}, raises = "gain must be [3], got [4]"},
         {{weight = T {4, 3}, norm = {T {4}}}, raises = "gain must be [3], got [4]"},
         {{weight = T {4, 3}, act = "tanh"}, raises = "act"},
      },
   },
   ["nn.linear"] = {
      dtypes = support.floats,
      call = call_linear,
      valid = function(device) return random(device, 3, 4), square_layer(device), {scale = random(device, 3)} end,
      reference = function(x, spec, options) return finished(projected(x, spec), options) end,
      cases = {
         {T {5}, {weight = W(3, 5)}},
         {T {0, 5}, {weight = W(3, 5)}},
         {T {2, 3, 8}, {weight = W(8, 8), bias = T {8}, act = "relu"}, {gate = T {2, 3, 8}, residual = T {3, 8}}},
         {T {2, 2, 3, 7}, {weight = W(10, 7), bias = T {10}, norm = {T {7}, T {7}}, act = "glu", eps = 0.1},
            {scale = T {2, 3}, planar = true}},
         {T {3, 8}, {weight = W(8, 8)}, {gate = {T {3, 16}, {weight = W(8, 16), bias = T {8}}}, residual = T {3, 8}}},
         {given "x", {weight = given "weight", bias = given "bias", act = "gelu"}, expect = pytorch.gelu},
         {given "x", {weight = given "weight", bias = given "bias", act = "silu"}, {planar = true},
            expect = pytorch.silu},
         {given "x", {weight = given "weight", bias = given "bias", rms_norm = given "gain", eps = 0.25,
            act = "swiglu"}, expect = pytorch.swiglu},
      },
      misuses = {
         {T {3, 4}, {weight = W(2, 5)}, raises = "x must be [..., 5], got [3, 4]"},
         {T {3, 4, dtype = "float64"}, {weight = W(2, 4)}, raises = "x must be float32, got float64"},
         {T {3, 4}, {weight = W(2, 4)}, {scale = T {2}}, raises = "scale must be [3]"},
         {T {3, 4}, {weight = {W(2, 4), W(2, 4)}}, {residual = T {3, 2}}, raises = "a layer with one weight"},
         {T {3, 4}, {weight = W(2, 4)}, {gate = {T {3, 4}, {weight = W(3, 4)}}}, raises = "must have 2 outputs"},
      },
   },
   ["nn.mlp"] = {
      dtypes = support.floats,
      call = function(x, up, down, options) return nn.mlp(x, nn.layer(up), nn.layer(down), options) end,
      valid = function(device) return random(device, 3, 4), square_layer(device), square_layer(device), {} end,
      reference = function(x, up, down, options) return finished(projected(projected(x, up), down), options) end,
      cases = {
         {T {2, 3, 6}, {weight = W(9, 6), norm = {T {6}, T {6}}, act = "relu"}, {weight = W(6, 9), bias = T {6}},
            {residual = T {2, 3, 6}}},
         {T {0, 6}, {weight = W(8, 6), act = "glu"}, {weight = W(2, 4)}},
      },
      misuses = {{T {3, 4}, {weight = W(5, 4)}, {weight = W(4, 6)}, raises = "down must take 5 inputs, got 6"}},
   },
   ["nn.chain"] = {
      dtypes = support.floats,
      call = call_chain,
      valid = function(device)
         local layer = square_layer(device)
         return random(device, 3, 4), {{input = random(device, 4), up = layer, down = layer}}, layer, {planar = true}
      end,
      reference = chained,
      cases = {
         {T {2, 3, 8}, {{input = T {3, 16}, up = {weight = W(16, 8), norm = {T {8}}}, down = {weight = W(8, 16)}},
            {up = {weight = W(9, 8), bias = T {9}, act = "relu"}, down = {weight = W(8, 9), bias = T {8}}}}},
         {T {2, 3, 6}, {{input = T {2, 3, 5}, gate = {weight = W(6, 6)}, down = {weight = W(6, 5)}}},
            {weight = W(4, 6), act = "glu"}, {scale = T {2, 3}, planar = true}},
         {T {6}, {{input = T {5}, down = {weight = W(6, 5)}}}, {weight = W(3, 6)}},
         {T {0, 6}, {{up = {weight = W(8, 6)}, down = {weight = W(6, 8)}}}, {weight = W(3, 6)}},
      },
      misuses = {
         {T {3, 4}, {}, raises = "needs a list of 1 to 2 updates, got 0"},
         {T {3, 4}, {{down = {weight = W(4, 4)}}}, raises = "needs down, and up or an input"},
         {T {3, 4}, {{up = {weight = W(5, 4)}, down = {weight = W(4, 6)}}}, raises = "up must take 4 inputs to 6"},
         {T {3, 4}, {{input = T {3, 6}, down = {weight = W(5, 6)}}}, raises = "down must take 6 inputs to 4"},
         {T {3, 4}, {{input = T {2, 6}, down = {weight = W(4, 6)}}}, raises = "input must be [3, 6]"},
         {T {3, 4}, {{up = {weight = W(4, 4)}, gate = {weight = W(4, 4)}, down = {weight = W(4, 4)}}},
            raises = "cannot have both up and gate"},
         {T {3, 4}, {{input = T {6}, down = {weight = W(4, 6)}}}, {weight = W(2, 5)}, raises = "x must be [..., 5]"},
      },
   },
   ["nn.attention"] = {
      dtypes = support.floats,
      reference = attended,
      valid = function(device)
         local keys = random(device, 5, 2, 8)
         return random(device, 3, 4, 8), keys, keys, {bias = random(device, 3, 5), mask = random(device, 5):abs(),
            gate = random(device, 8), causal = true, scale = 0.5, return_weights = true}
      end,
      cases = {
         attention_case(3, 2, {}), attention_case(8, 2, {}), {T {1, 0, 1, 8}, T {1, 2, 1, 8}, T {1, 2, 1, 8}},
         attention_case(8, 6, {scale = -0.25}), attention_case(3, 2, {return_weights = true}),
         attention_case(8, 4, {causal = true, scale = 0.5, return_weights = true}),
         {T {2, 4, 3, 8}, T {2, 4, 1, 8}, T {2, 4, 1, 8}, {causal = true, gate = T {2, 4, 3, 8}}},
         {T {2, 1, 4, 8}, T {2, 4, 2, 8}, T {2, 4, 2, 8}, {causal = true, scale = 0}},
         {given "q", given "k", given "v", expect = pytorch.grouped},
         {given "q", given "k", given "v", {scale = 0.2}, expect = pytorch.scaled},
         {given "q", given "k", given "v", {causal = true}, expect = pytorch.causal},
      },
      misuses = {
         {T {3, 5, 8}, T {3, 2, 8}, T {3, 2, 8}, raises = "k's 2 heads must divide q's 5"},
         {T {3, 8, 8}, T {3, 2, 8}, T {3, 4, 8}, raises = "k must be [3, 8, 8]"},
         {T {3, 2, 8}, T {2, 2, 8}, T {2, 2, 8}, {causal = true}, raises = "causal needs a key for each query"},
         {T {3, 2, 8}, T {3, 2, 8}, T {3, 2, 8}, {scale = 1 / 0}, raises = "scale must be finite"},
         {T {3, 8}, T {3, 8}, T {3, 8}, raises = "q must be [..., length, heads, width], got [3, 8]"},
         {T {3, 2, 8}, T {5, 2, 8}, T {4, 2, 8}, raises = "v must be [5, 2, 8], got [4, 2, 8]"},
         {T {3, 2, 8}, T {0, 2, 8}, T {0, 2, 8}, raises = "at least one key"},
         {T {3, 2, 8}, T {5, 2, 8}, T {5, 2, 8}, {bias = T {2, 5, 3}}, raises = "bias must be [2, 3, 5]"},
         {T {3, 2, 8}, T {5, 2, 8}, T {5, 2, 8}, {mask = T {3}}, raises = "mask must be [5]"},
      },
   },
   ["nn.outer_linear"] = {
      dtypes = support.floats,
      call = function(a, b, spec, options) return nn.outer_linear(a, b, nn.layer(spec), options) end,
      valid = function(device) return random(device, 3, 5, 2), random(device, 3, 6, 2), square_layer(device), {} end,
      reference = function(a, b, spec, options)
         local outer = array.new({a.shape[2], b.shape[2], a.shape[3], b.shape[3]}, function(i, j, c, d)
            return sum(a.shape[1], function(s) return a:at(s, i, c) * b:at(s, j, d) end)
         end)
         return finished(projected(outer:reshape {a.shape[2], b.shape[2], a.shape[3] * b.shape[3]}, spec), options)
      end,
      cases = {
         {T {3, 4, 2, low = -1, high = 1}, T {3, 5, 3, low = -1, high = 1}, {weight = W(7, 6), bias = T {7}},
            {scale = T {4, 5}, residual = T {4, 5, 7}}},
         {T {0, 2, 2}, T {0, 3, 2}, {weight = W(2, 4), bias = T {2}}},
      },
      misuses = {
         {T {3, 4, 2}, T {2, 4, 2}, {weight = W(2, 4)}, raises = "got [3, 4, 2] and [2, 4, 2]"},
         {T {3, 4, 2}, T {3, 4, 2}, {weight = W(2, 5)}, raises = "the layer takes 5 inputs"},
         {T {3, 4, 2}, T {3, 4, 2}, {weight = W(2, 4), rms_norm = T {4}}, raises = "one weight and no norm"},
      },
   },
   ["nn.layer_norm"] = {
      dtypes = support.floats,
      reference = function(x, gain, shift, options) return standardized(x, gain, shift, options and options.eps) end,
      cases = {{T {2, 3, 11}, T {11}, T {11}, {eps = 0.5}}, {T {3, 16}}, {T {0, 4}, T {4}}},
      misuses = {
         {T {3, 4}, T {3}, raises = "gain must be [4], got [3]"},
         {T {3, dtype = "int32"}, raises = "x must have a floating type"},
      },
   },
   ["nn.rms_norm"] = {
      dtypes = support.floats,
      cases = {
         {given "x", given "gain", {eps = 0.25}, expect = pytorch.rms_norm},
         {T {values = {{1024, -7168}, {0, 0}}}, expect = {{0.2, -1.4}, {0, 0}}},
      },
      misuses = {
         {T {0, 4}, T {3}, raises = "gain must be [4], got [3]"},
         {T {3}, T {3}, {eps = -1}, raises = "eps must not be negative"},
         {T {3, dtype = "int32"}, raises = "x must have a floating type"},
      },
   },
   ["nn.batch_norm"] = {
      dtypes = support.floats,
      reference = function(x, mean, var, gain, shift, options)
         return array.new(x.shape, function(i, c, ...)
            local y = (x:at(i, c, ...) - mean:at(c)) / math.sqrt(var:at(c) + (options and options.eps or 1e-5))
            return y * (gain and gain:at(c) or 1) + (shift and shift:at(c) or 0)
         end)
      end,
      cases = {
         {T {4, 3}, T {3}, T {3, low = 0.5, high = 2}, T {3}, T {3}, {eps = 0.5}},
         {T {2, 3, 5}, T {3}, T {3, low = 0.5, high = 2}},
         {T {0, 3}, T {3}, T {3}},
      },
      misuses = {
         {T {4, 3}, T {4}, T {3}, raises = "mean must be [3], got [4]"},
         {T {3}, T {3}, T {3}, raises = "x must be [batch, channels, ...], got [3]"},
      },
   },
   ["nn.rotary"] = {
      dtypes = support.floats,
      reference = function(x, angles)
         local count = angles.shape[#angles.shape]
         return array.new(x.shape, function(row, i, head, c)
            if c > 2 * count then return x:at(row, i, head, c) end
            local angle = angles:at(row, i, (c - 1) % count + 1)
            local partner = c > count and x:at(row, i, head, c - count) or -x:at(row, i, head, c + count)
            return x:at(row, i, head, c) * math.cos(angle) + partner * math.sin(angle)
         end)
      end,
      cases = {
         {given "q", given "angles", {interleaved = false}, expect = pytorch.rotary},
         {given "q", given "angles", {interleaved = true}, expect = pytorch.interleaved},
         {T {2, 3, 2, 7}, T {2, 3, 2, dtype = "float32", low = 0, high = 5000}},
         {T {2, 0, 2, 4}, T {0, 2}},
      },
      misuses = {
         {T {3, 4}, T {3, 2}, raises = "x must be [..., length, heads, width], got [3, 4]"},
         {T {3, 2, 4}, T {2, 2}, raises = "angles must be [..., 3, pairs], got [2, 2]"},
         {T {3, 2, 4}, T {3, 4}, raises = "4 angles need heads of 8"},
         {T {2, 3, 2, 4}, T {3, 3, 2}, raises = "the leading axes of angles must broadcast"},
         {T {3, 2, 4}, T {1, 3, 2}, raises = "the leading axes of angles must broadcast"},
         {T {3, 2, 4, dtype = "int32"}, T {3, 2}, raises = "x must have a floating type"},
      },
   },
   use_kernels = {
      covered_by = "tests/nn/compare.lua",
      valid = function() return "best" end,
   },
}
