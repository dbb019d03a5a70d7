-- DINOv2's features of a PNG or JPEG image: a row for the whole image, and then one for each of 16 x 16 patches.
-- Usage: ./run repl examples/dinov2.lua FOLDER IMAGE [OUTPUT.npy]
-- FOLDER holds the config.json and the weights of a model such as facebook/dinov2-small.
local vk = require "vlakern"
local nn = vk.nn

assert(arg[2], "usage: dinov2.lua FOLDER IMAGE [OUTPUT.npy]")
local w = require("vlakern.weights").open(arg[1], {dtype = "float32"})
local heads, eps = w:setting("num_attention_heads", "integer"), w:setting("layer_norm_eps", "number")

-- The shorter side becomes 256, and the middle 224 x 224 is kept.
local image = vk.read_image(arg[2], {dtype = "float32"})
local height, width = image:size(2), image:size(3)
local shorter = math.min(height, width)
image = nn.resize(image, {256 * height // shorter, 256 * width // shorter}, "bicubic", {antialias = true})
for axis = 2, 3 do image = image:narrow(axis, (image:size(axis) - 224) // 2 + 1, 224) end
local mean, deviation = vk.tensor {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}:reshape(2, 3, 1, 1):unbind()

-- The positions were learnt on a larger grid of patches, and are resized to this one.
local embed, project = w:under "embeddings", w:under "embeddings.patch_embeddings.projection"
local patches = nn.conv2d((image - mean) / deviation, project.weight, project.bias, {stride = project.weight:size(-1)})
local positions = embed.position_embeddings[1]
local grid = positions[{{2, -1}}]:t():unflatten(2, {math.sqrt(#positions - 1), -1})
patches = patches + nn.resize(grid, {patches:size(2), patches:size(3)}, "bicubic")
local x = vk.cat({embed.cls_token[1] + positions[1], patches:flatten(2):t()}, 1)

local function block(tokens, b)
   local a = b:under "attention.attention"
   local q, k, v = nn.linear(tokens, b:pack {a:linear "query", a:linear "key", a:linear "value",
      norm = b:norm "norm1", eps = eps})
   local mixed = nn.attention(q:unflatten(2, {heads, -1}), k:unflatten(2, {heads, -1}), v:unflatten(2, {heads, -1}))
   tokens = tokens + nn.linear(mixed:flatten(2), b:layer "attention.output.dense") * b["layer_scale1.lambda1"]
   local hidden = nn.linear(tokens, b:layer("mlp.fc1", {norm = "norm2", eps = eps})):gelu()
   return tokens + nn.linear(hidden, b:layer "mlp.fc2") * b["layer_scale2.lambda1"]
end

for i = 0, w:count "encoder.layer" - 1 do x = vk.scope(block, x, w:under("encoder.layer." .. i)) end
x = nn.layer_norm(x, w["layernorm.weight"], w["layernorm.bias"], {eps = eps})
embed:get "mask_token" -- Only training uses it.
w:finish()
if arg[3] then vk.save(arg[3], x) else print(x) end
