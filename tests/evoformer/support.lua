-- What the Evoformer's tests share.
local vk = require "vlakern"

local cases = {}

cases.BLOCK_TOLERANCE = {float64 = 1e-5, float32 = 1e-5, float16 = 3e-3, bfloat16 = 1.5e-2}
cases.DEEPMIND = "alphafold/alphafold_iteration/"

function cases.path(name)
   return "tests/data/evoformer/" .. name
end

function cases.load(path)
   return vk.load(path, {device = "cpu"})
end

-- support.assert_within for large tensors, by the CPU's ops. The error is printed, for `./run test -v`.
function cases.assert_within(actual, expected, bound, label)
   assert(tostring(actual:shape()) == tostring(expected:shape()), label .. ": the shapes differ")
   local found = vk.scope(function()
      local a, b = actual:to "cpu":to "float64", expected:to "cpu":to "float64"
      return math.sqrt((a - b):square():sum():item() / b:square():sum():item())
   end)
   print(("%s: %.1e"):format(label, found))
   local within = found <= bound
   if not within then error(("%s: the relative error is %g, above %g"):format(label, found, bound), 2) end
end

-- The tiny trunk as a multimer model of version 3 would store it.
function cases.as_multimer(arrays)
   local multimer = {}
   for name, array in pairs(arrays) do
      local module, part = name:match "^(.*triangle_multiplication_%a+/)(.*)$"
      if not module then
         multimer[name] = array
      elseif part:find "^left_" then
         multimer[module .. part:sub(6)] = vk.cat({array, arrays[module .. part:gsub("^left", "right")]}, -1)
      elseif not part:find "^right_" then
         multimer[module .. part:gsub("^layer_norm_input", "left_norm_input"):gsub("^center_layer", "center")] = array
      end
   end
   local relative = cases.DEEPMIND .. "evoformer/~_relative_encoding/position_activations//"
   multimer[relative .. "weights"], multimer[relative .. "bias"] = vk.zeros {73, 16}, vk.zeros {16}
   return multimer
end

return cases
