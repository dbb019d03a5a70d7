-- Holds each choice of kernels against the composition of plain ops, run in float32 on the same numbers.
local vk = require "vlakern"

local compare = {}

-- Of the whole result, and of its worst element against the typical size, so that one wrong row cannot hide.
local BOUNDS = {bfloat16 = {8e-3, 8e-2}, float16 = {1e-3, 1e-2}, float32 = {3e-6, 3e-5}}

function compare.with_kernels(choice, fn, ...)
   local previous = vk.use_kernels(choice)
   local _ <close> = setmetatable({}, {__close = function() vk.use_kernels(previous) end})
   return fn(...)
end

function compare.assert_near(got, expected, dtype, label)
   assert(tostring(got:shape()) == tostring(expected:shape()), label .. ": the shapes differ")
   local difference, size = got:to "float32" - expected, expected:square():mean():sqrt()
   local whole = (difference:square():mean():sqrt() / size):item()
   local worst = (difference:abs() / (expected:abs() + size)):amax():item()
   assert(whole <= BOUNDS[dtype][1] and worst <= BOUNDS[dtype][2],
      ("%s: the error is %g in all and %g at worst"):format(label, whole, worst))
end

-- `run(random, dtype)` gives the results. `random(shape, scale?, shift?)` draws numbers that every type holds alike.
function compare.kernels(device, label, run, dtypes)
   for _, dtype in ipairs(dtypes or {"bfloat16", "float16", "float32"}) do
      local function results(as)
         vk.seed(7)
         return {run(function(shape, scale, shift)
            return vk.randn(shape, {device = device}):mul_(scale or 1):add_(shift or 0):to(dtype):to(as)
         end, as)}
      end
      vk.scope(function()
         local expected = compare.with_kernels("plain", vk.scope, results, "float32")
         for _, choice in ipairs(device == "cuda" and {"best", "portable"} or {"best"}) do
            for i, got in ipairs(compare.with_kernels(choice, vk.scope, results, dtype)) do
               compare.assert_near(got, expected[i], dtype, ("%s, %s, %s, result %d"):format(label, dtype, choice, i))
            end
         end
      end)
   end
end

-- A layer with one weight for each of `spec.outputs`.
function compare.layer(random, spec)
   local weight, bias = {}, {}
   for i, outputs in ipairs(spec.outputs) do
      weight[i], bias[i] = random({outputs, spec.inputs}, spec.inputs ^ -0.5), random({outputs}, 0.3)
   end
   local norm = spec.norm and {random({spec.inputs}, 0.2, 1), random({spec.inputs}, 0.2)} or nil
   local rms_norm = spec.rms_norm and random({spec.inputs}, 0.2, 1)
   return vk.nn.layer {weight = weight, bias = bias, norm = norm, rms_norm = rms_norm, act = spec.act}
end

-- Zeros and ones, with about a fifth of zeros.
function compare.mask(random, shape)
   return random(shape):gt(-0.875):to "float32"
end

-- `small` on the CPU; on the GPU `large`, which gives each block of threads several rounds of work.
function compare.size(device, small, large)
   return device == "cuda" and large or small
end

return compare
