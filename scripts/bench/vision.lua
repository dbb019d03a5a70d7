-- The network of examples/resnet18.lua on one image, and single layers on a batch, beside PyTorch.
local folder = arg[0]:match "^(.*/)" or ""
dofile(folder .. "../launcher.lua")
local vk = require "vlakern"
local command = require "vlakern.command"
local run_peer = require "bench.support.peer"
local wall_clock = require "bench.support.wall_clock"
local weights = require "vlakern.weights"

--- Under timm's names, and scaled so that activations stay near 1.
local function random_weights(device)
   local like = {device = device}
   local tensors = {["fc.weight"] = vk.randn({1000, 512}, like) / 512 ^ 0.5, ["fc.bias"] = vk.randn({1000}, like)}
   local function add(conv, norm, outputs, inputs, size)
      tensors[conv .. ".weight"] = vk.randn({outputs, inputs, size, size}, like) / (size * inputs ^ 0.5)
      for name, mean in pairs {weight = 1, bias = 0, running_mean = 0, running_var = 1, num_batches_tracked = 0} do
         tensors[norm .. "." .. name] = vk.randn({outputs}, like) * 0.1 + mean
      end
   end
   add("conv1", "bn1", 64, 3, 7)
   local inputs = 64
   for i = 0, 7 do
      local name, width = ("layer%d.%d."):format(i // 2 + 1, i % 2), 64 << i // 2
      add(name .. "conv1", name .. "bn1", width, inputs, 3)
      add(name .. "conv2", name .. "bn2", width, width, 3)
      if width > inputs then add(name .. "downsample.0", name .. "downsample.1", width, inputs, 1) end
      inputs = width
   end
   return weights.open(tensors)
end

local function resnet_cases(like)
   local network = assert(loadfile(folder .. "../../examples/resnet18.lua")) "--network"
   local w, image = random_weights(like.device), vk.randn({1, 3, 224, 224}, like)
   local classify = network(w, like.dtype)
   local replay, expected = vk.capture(classify, image), network(w, "float32")(image:to "float32")
   print(("the logits are %.1e from float32's"):format(((replay(image) - expected):norm() / expected:norm()):item()))
   return {{"resnet18", "ResNet-18, 1 x 3 x 224 x 224", function() classify(image) end},
      {"resnet18", "  through vk.capture", function() replay(image) end}}
end

local function layer_cases(like, layout)
   local function draw(shape)
      local t = vk.randn(shape, like)
      return layout == "last" and t:movedim(2, 4):contiguous():movedim(4, 2) or t
   end
   local x, dense, depthwise = draw {32, 64, 56, 56}, draw {64, 64, 3, 3}, draw {64, 1, 7, 7}
   local bias = vk.randn({64}, like)
   local function case(key, title, call)
      return {key .. "_" .. layout, ("32 x 64 x 56 x 56, channels %s: %s"):format(layout, title), call}
   end
   return case("dense", "dense 3", function() vk.nn.conv2d(x, dense, bias, {padding = 1}) end),
      case("depthwise", "depthwise 7", function() vk.nn.conv2d(x, depthwise, bias, {padding = 3, groups = 64}) end),
      case("pool", "max pool 3", function() vk.nn.max_pool2d(x, 3, {stride = 2, padding = 1}) end)
end

command.main {
   name = "bench vision",
   description = "Times ResNet-18, convolution and pooling. PYTHON names the interpreter that has PyTorch and timm.",
   options = function(parser) parser:flag("--no-peer", "Leave PyTorch out.") end,
   run = function(options)
      local dtype = options.dtype or options.device == "cuda" and "bfloat16" or "float32"
      local like = {device = options.device, dtype = dtype}
      print(("%s, %s"):format(vk.device_name(options.device), dtype))
      local peers = options.no_peer and {} or run_peer("vision_torch.py", {options.device, dtype})
      local cases = resnet_cases(like)
      for _, layout in ipairs {"first", "last"} do
         table.move({layer_cases(like, layout)}, 1, 3, #cases + 1, cases)
      end
      wall_clock.compare(cases, peers)
   end,
}
