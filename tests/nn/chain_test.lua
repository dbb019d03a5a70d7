-- nn.chain's kernels against its composition.
local vk = require "vlakern"
local compare = require "tests.nn.compare"
local support = require "tests.support"

local nn = vk.nn
local tests = {}

local function layer(random, inputs, outputs, spec)
   return compare.layer(random, {inputs = inputs, outputs = {outputs}, norm = spec.norm, act = spec.act})
end

local function transition(random, width, hidden)
   return {up = layer(random, width, hidden, {norm = true, act = "relu"}), down = layer(random, hidden, width, {})}
end

local function gated_input(random, width, input)
   local hidden = input:size(-1)
   return {input = input, up = layer(random, width, hidden, {norm = true}), down = layer(random, hidden, width, {})}
end

local function gated_output(random, width, input)
   return {input = input, gate = layer(random, width, width, {norm = true}),
      down = layer(random, input:size(-1), width, {norm = true})}
end

local function planes(random, outer, inner, width)
   return random {width, outer, inner + -inner % 16}:narrow(3, 1, inner):movedim(1, 3)
end

-- Each gives x's updates, and perhaps a layer and its options.
local CHAINS = {
   attention_to_attention = function(random, outer, inner, width)
      return {gated_input(random, width, random {outer, inner, width})},
         compare.layer(random, {inputs = width, outputs = {width, width, width, 4}, norm = true})
   end,
   attention_and_transition = function(random, outer, inner, width)
      return {gated_input(random, width, random {outer, inner, 128}), transition(random, width, 2 * width)},
         compare.layer(random, {inputs = width, outputs = {32, 32}, norm = true}),
         {scale = compare.mask(random, {outer, inner})}
   end,
   one_input_for_all_rows = function(random, _, inner, width)
      return {transition(random, width, 128), gated_input(random, width, random {inner, width})}
   end,
   triangle_to_triangle = function(random, outer, inner, width)
      return {gated_output(random, width, planes(random, outer, inner, width))},
         compare.layer(random, {inputs = width, outputs = {2 * width, 2 * width}, norm = true, act = "glu"}),
         {scale = compare.mask(random, {outer, inner}), planar = true}
   end,
   a_narrow_input = function(random, outer, inner, width)
      return {gated_output(random, width, random {outer, inner, 40})}, layer(random, width, 136, {}), {planar = true}
   end,
}

for name, make in pairs(CHAINS) do
   support.on_devices(tests, name, function(device)
      for _, width in ipairs {64, 96, 128, 200, 256} do
         for _, rows in ipairs {{1, 5}, {3, 70}, {compare.size(device, 2, 211), 203}} do
            local outer, inner = table.unpack(rows)
            compare.kernels(device, ("%d x %d x %d"):format(outer, inner, width), function(random)
               return nn.chain(random {outer, inner, width}, make(random, outer, inner, width))
            end)
         end
      end
   end)
end

-- A store between the two updates, where the rows stand near 128, would lose seven of their bits.
support.on_devices(tests, "rows_are_not_rounded_between_attention_and_a_transition", function(device)
   for _, width in ipairs {40, 64, 128, 200, 256} do
      local function run(random)
         local function adding(shift)
            return nn.layer {weight = random({width, 128}, 0.1), bias = random({width}, 0, shift)}
         end
         local constant = nn.layer {weight = random({128, width}, 0), bias = random {128}, act = "relu"}
         local attention = {input = random {70, 128}, up = layer(random, width, 128, {norm = true}), down = adding(128)}
         local x, updates = random {70, width}, {attention, {up = constant, down = adding(-128)}}
         return nn.chain(x, updates), compare.with_kernels("plain", nn.chain, x, updates)
      end
      compare.kernels(device, "width " .. width, run, {"bfloat16", "float16"})
   end
end)

support.on_devices(tests, "results_keep_the_order_of_the_rows", function(device)
   compare.kernels(device, "transposed", function(random)
      local x = random {70, 5, 128}:transpose(1, 2)
      local y, q = nn.chain(x, {gated_input(random, 128, random {5, 70, 128})}, layer(random, 128, 64, {norm = true}))
      assert(y:transpose(1, 2):is_contiguous() and q:transpose(1, 2):is_contiguous())
      return y, q
   end)
end)

return tests
