-- vlakern.weights.
local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"
local weights = require "vlakern.weights"

local tests = {}

local function model()
   vk.seed(1)
   return {["encoder.0.weight"] = vk.randn {4, 3}, ["encoder.0.bias"] = vk.randn {4},
      ["encoder.2.weight"] = vk.randn {4, 4}, ["norm.weight"] = vk.randn {3}, ["norm.bias"] = vk.randn {3},
      steps = vk.tensor({7}, {dtype = "int64"})}
end

local function wrapped(prefix, into)
   into = into or {}
   for name, t in pairs(model()) do into[prefix .. name] = t end
   return into
end

function tests.test_a_misspelt_name_suggests_the_nearest()
   local w = weights.open(model())
   support.assert_raises("vlakern.weights: the weights have no step; the nearest is steps", function()
      return {bias = w.step}
   end)
   support.assert_raises("vlakern.weights.get: the weights have no encoder.0.bais; the nearest is encoder.0.bias",
      w.get, w:under "encoder", "0.bais")
   support.assert_raises("no encoder.2.bias; the nearest is encoder.0.bias", w.linear, w, "encoder.2")
   support.assert_raises("no nrom.weight; the nearest is norm.weight", w.layer, w, "encoder.0", {norm = "nrom"})
   lu.assertStrMatches(support.assert_raises("no", w.get, weights.open {}, "x"), ".*the weights have no x")
end

function tests.test_shapes()
   local w = weights.open(model()):under "encoder"
   lu.assertEquals(w:get("0.weight", {"outputs", 3}):size(1), 4)
   support.assert_raises("encoder.0.weight must be [outputs, 4], got [4, 3]", w.get, w, "0.weight", {"outputs", 4})
   support.assert_raises("x must be [n], got [0]", w.get, weights.open {x = vk.ones {0}}, "x", {"n"})
   support.assert_raises("x must be a tensor, got 3", w.get, weights.open {x = 3}, "x")
   lu.assertEquals({weights.open(model()):count "encoder", w:count "absent", w:has "2.weight", w:has "2.bias"},
      {3, 0, true, false})
end

function tests.test_unused_weights_are_listed()
   local w = weights.open(model())
   w:layer("encoder.0", {norm = "norm"})
   lu.assertEquals({w:unused(), w:under "norm":unused()}, {{"encoder.2.weight", "steps"}, {}})
   support.assert_raises("would be left unused: encoder.2.weight, steps", w.finish, w)
   w:under "encoder":get "2.weight"
   lu.assertEquals(w.steps:item(), 7)
   w:finish()
end

function tests.test_the_model_is_found_in_a_checkpoint()
   local names = weights.open(model()):names()
   for _, wrapper in ipairs {"model_state_dict.", "state_dict.", "ema.params.", ""} do
      local checkpoint = wrapped(wrapper, {epoch = 3, ["opt.state.0.exp_avg"] = vk.ones {2},
         ["opt.param_groups.0.lr"] = 0.1})
      lu.assertEquals(weights.open(checkpoint):names(), names)
      for _, prefix in ipairs {"norm", "norm.", wrapper .. "norm"} do
         lu.assertEquals(weights.open(checkpoint, {prefix = prefix}):names(), {"bias", "weight"})
      end
   end
   lu.assertEquals(weights.open(wrapped("state_dict.", wrapped "ema."), {prefix = "ema"}).prefix, "ema.")
   lu.assertEquals(weights.open(wrapped "state_dict.", {prefix = ""}):names()[1], "state_dict.encoder.0.bias")
end

support.on_devices(tests, "packing_and_copies", function(device)
   local path, stored = support.temporary "model.safetensors", model()
   vk.save(path, stored)
   local w = weights.open(path, {dtype = "float64", device = device})
   local x = vk.randn({5, 3}, {dtype = "float64", device = device})
   local function get(name) return stored[name]:to("float64", device) end
   local expected = vk.nn.layer_norm(x, get "norm.weight", get "norm.bias"):matmul(get "encoder.0.weight":t())
   support.assert_close(vk.nn.linear(x, w:layer("encoder.0", {norm = "norm", act = "relu"})),
      (expected + get "encoder.0.bias"):relu())
   local normed = vk.nn.rms_norm(x, get "norm.weight", {eps = 0.5}):matmul(get "encoder.0.weight":t())
   support.assert_close(vk.nn.linear(x, w:layer("encoder.0", {rms_norm = "norm", eps = 0.5})),
      normed + get "encoder.0.bias")
   support.assert_close(w:layer_norm("norm", 3, {eps = 0.5})(x),
      vk.nn.layer_norm(x, get "norm.weight", get "norm.bias", {eps = 0.5}))
   local kept
   vk.scope(function() kept = w["norm.bias"] end)
   lu.assertEquals({kept:dtype(), kept:device(), w.steps:dtype()}, {"float64", device, "int64"})
   kept:fill_(0)
   support.assert_close(w["norm.bias"], get "norm.bias")
   vk.save(path .. ".npy", x)
   support.assert_raises("holds one array", weights.open, path .. ".npy")
end)

function tests.test_renamed_weights_are_told_by_their_stored_names()
   local w = weights.open {["net.w"] = vk.ones {2, 3}, ["net.other"] = vk.ones {1}}
   local own = w:under "net":renamed(function(tensors)
      return {["0"] = tensors.w[1], ["1"] = tensors.w[2]}, function(name) return "w", "[" .. name .. "]" end
   end)
   support.assert_raises("1 must be [4], got [3] from net.w[1]", own.get, own, "1", {4})
   lu.assertEquals(w:unused(), {"net.other"})
end

function tests.test_random_weights()
   local w = weights.random {hidden = 400, blocks = 2, ["gate.bias"] = true, wide = {hidden = 9}}
   local up = w:linear("up", "hidden", 100)
   support.assert_close({up.weight:std():item(), w:norm("norm", "hidden")[1]:mean():item()}, {0.1, 1}, 0.01)
   support.assert_equal(w:get "up.weight", up.weight)
   lu.assertEquals({w:count "blocks", #w:under "wide":get("x", {"hidden"}), #w:unbiased("gate", 2, 2).bias,
      w:unbiased("plain", 2, 2).bias}, {2, 9, 2, false})
   support.assert_raises("x needs the size depth", w.get, w, "x", {"depth"})
   support.assert_raises("needs a shape", w.get, w, "y")
end

return tests
