-- ResNet-18 classifies a PNG or JPEG image. It prints the five likeliest classes, or saves the logits.
-- Usage: ./run repl examples/resnet18.lua WEIGHTS IMAGE [OUTPUT.npy]
-- WEIGHTS is a folder or a file with timm's names, such as the model timm/resnet18.a1_in1k.
local vk = require "vlakern"
local nn = vk.nn

local function network(w, dtype)
   -- A batch norm is folded into the filters before it, whose channels go last in memory, as the results' then do.
   local function conv_norm(conv, norm, stride, act)
      local stats, filters = w:under(norm), w[conv .. ".weight"]:movedim(2, 4):contiguous():movedim(4, 2)
      local scale = stats.weight / (stats.running_var + 1e-5):sqrt()
      local bias = (stats.bias - stats.running_mean * scale):to(dtype)
      filters = filters:mul_(scale:reshape(-1, 1, 1, 1)):to(dtype)
      stats:get "num_batches_tracked" -- Only training uses it.
      return function(x, shortcut)
         return nn.conv2d(x, filters, bias, {stride = stride, padding = filters:size(4) // 2, shortcut = shortcut,
            act = act})
      end
   end
   local stem, blocks = conv_norm("conv1", "bn1", 2, "relu"), {}
   for i = 0, 7 do
      local name, stride = ("layer%d.%d."):format(i // 2 + 1, i % 2), i > 0 and i % 2 == 0 and 2 or 1
      local first = conv_norm(name .. "conv1", name .. "bn1", stride, "relu")
      local second = conv_norm(name .. "conv2", name .. "bn2", 1, "relu")
      local shrink = stride > 1 and conv_norm(name .. "downsample.0", name .. "downsample.1", stride)
      blocks[i + 1] = function(x) return second(first(x), shrink and shrink(x) or x) end
   end
   local head = nn.layer {weight = w["fc.weight"], bias = w["fc.bias"], dtype = dtype}
   w:finish()
   return function(images)
      local x = nn.max_pool2d(stem(images), 3, {stride = 2, padding = 1})
      for _, block in ipairs(blocks) do x = vk.scope(block, x) end
      return nn.linear(x:mean {3, 4}, head)
   end
end
if ... == "--network" then return network end -- for scripts/bench/vision.lua

assert(arg[2], "usage: resnet18.lua WEIGHTS IMAGE [OUTPUT.npy]")
local classify = network(require("vlakern.weights").open(arg[1], {dtype = "float32"}), "float32")
-- The shorter side becomes 235, and the middle 224 x 224 is kept. torchvision rounds half a margin to even.
local image = vk.read_image(arg[2], {dtype = "float32"})
local height, width = image:size(2), image:size(3)
local shorter = math.min(height, width)
image = nn.resize(image, {235 * height // shorter, 235 * width // shorter}, "bicubic", {antialias = true})
for axis = 2, 3 do
   local margin = image:size(axis) - 224
   image = image:narrow(axis, (margin + margin // 2 % 2) // 2 + 1, 224)
end
local mean, deviation = vk.tensor {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}:reshape(2, 3, 1, 1):unbind()
local logits = classify(((image - mean) / deviation):unsqueeze(1))[1]
if arg[3] then return vk.save(arg[3], logits) end
local chances, classes = logits:softmax(1):topk(5)
-- ImageNet's lists of names count from 0.
for i = 1, 5 do print(("class %3d  %.3f"):format(classes[i]:item() - 1, chances[i]:item())) end
