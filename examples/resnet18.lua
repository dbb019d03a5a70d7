-- ResNet-18 classifies a PNG or JPEG image. It prints the five likeliest classes, or saves the logits.
-- Usage: ./run repl examples/resnet18.lua WEIGHTS IMAGE [OUTPUT.npy]
-- WEIGHTS is a folder or a file with timm's names, such as the model timm/resnet18.a1_in1k.
local vk = require "vlakern"
local nn = vk.nn

assert(arg[2], "usage: resnet18.lua WEIGHTS IMAGE [OUTPUT.npy]")
local w = require("vlakern.weights").open(arg[1], {dtype = "float32"})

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

local function conv_norm(x, conv, norm, stride)
   local filters = w:tensor(conv .. ".weight")
   return w:batch_norm(norm)(nn.conv2d(x, filters, nil, {stride = stride, padding = filters:size(-1) // 2}))
end

local function block(x, name, stride)
   local y = conv_norm(x, name .. "conv1", name .. "bn1", stride):relu_()
   if stride > 1 then x = conv_norm(x, name .. "downsample.0", name .. "downsample.1", stride) end
   return (conv_norm(y, name .. "conv2", name .. "bn2", 1) + x):relu_()
end

local x = ((image - mean) / deviation):unsqueeze(1)
x = nn.max_pool2d(conv_norm(x, "conv1", "bn1", 2):relu_(), 3, {stride = 2, padding = 1})
for stage = 1, 4 do
   for i = 0, w:count("layer" .. stage) - 1 do
      x = vk.scope(block, x, ("layer%d.%d."):format(stage, i), stage > 1 and i == 0 and 2 or 1)
   end
end
local logits = nn.linear(x:mean {3, 4}, w:layer "fc")[1]
w:finish()

if arg[3] then return vk.save(arg[3], logits) end
local chances, classes = logits:softmax(1):topk(5)
-- ImageNet's lists of names count from 0.
for i = 1, 5 do print(("class %3d  %.3f"):format(classes[i]:item() - 1, chances[i]:item())) end
