-- ESM-2's settings and weights under the names that Hugging Face's transformers gives them, packed for vk.nn.
local vk = require "vlakern"
local check = require "vlakern.check"
local tokens = require "vlakern.models.esm.tokens"
local weights = require "vlakern.weights"

local packing = {}

local EMBEDDING = "embeddings.word_embeddings.weight"

--- The blocks are of `dtype`. What comes before and after them is small, and at least float32.
---@class vlakern.EsmWeights
---@field dtype string
---@field device string
---@field token_dropout boolean
---@field embedding vlakern.Tensor
---@field frequencies vlakern.Tensor
---@field blocks table[]
---@field final_norm fun(x: vlakern.Tensor): vlakern.Tensor
---@field contact_head {weight: vlakern.Tensor, bias: vlakern.Tensor}?
---@field lm_head {dense: vlakern.Layer, decoder: vlakern.Layer}?

--- ESM-1b has the same names, and would load.
---@param w vlakern.Weights
local function check_kind(w)
   local kind = w:setting("model_type", "string", "esm")
   if kind ~= "esm" then check.fail("the model is not ESM-2: its model_type is %s", check.describe(kind)) end
   local positions = w:setting("position_embedding_type", "string")
   if positions ~= "rotary" or w:setting("emb_layer_norm_before", "boolean", false) then
      check.fail "the model is not ESM-2, which has rotary positions and no emb_layer_norm_before"
   end
end

---@param w vlakern.Weights
---@return table
local function read_sizes(w)
   local function size(name) return check.count(name, w:setting(name, "integer"), 1) end
   local sizes = {width = size "hidden_size", hidden = size "intermediate_size", heads = size "num_attention_heads",
      blocks = size "num_hidden_layers", eps = w:setting("layer_norm_eps", "number")}
   if sizes.width % (2 * sizes.heads) ~= 0 then
      check.fail("a hidden_size of %d does not give %d heads of an even width", sizes.width, sizes.heads)
   end
   return sizes
end

--- The published frequencies are rounded to float16, and the exact ones give other results. They are stored for each
--- block or once, under names that vary with the version of transformers.
---@param w vlakern.Weights
---@param count integer
---@return vlakern.Tensor
local function read_frequencies(w, count)
   local stored
   for _, name in ipairs(w:names()) do
      if name:find "rotary_embeddings%.inv_freq$" then stored = w:tensor(name, {count}) end
   end
   local steps = vk.arange(0, count - 1, {dtype = w.dtype or nil, device = w.device or nil})
   return stored or (w:setting("rope_theta", "number", 10000) ^ (steps / -count)):keep()
end

---@param w vlakern.Weights
---@param sizes table
---@return table
local function pack_block(w, sizes)
   local width, eps = sizes.width, sizes.eps
   local function square(name) return w:linear("attention." .. name, width, width) end
   -- Queries and keys are one result, which one launch turns.
   local query, key = square "self.query", square "self.key"
   local weight <close>, bias = vk.cat({query.weight, key.weight}, 1), vk.cat({query.bias, key.bias}, 1)
   return {
      heads = sizes.heads,
      project = w:pack {{weight = weight, bias = bias}, square "self.value",
         norm = w:norm("attention.LayerNorm", width), eps = eps},
      out = w:pack {square "output.dense"},
      up = w:pack {w:linear("intermediate.dense", sizes.hidden, width), norm = w:norm("LayerNorm", width), eps = eps,
         act = "gelu"},
      down = w:pack {w:linear("output.dense", width, sizes.hidden)},
   }
end

--- Its decoder is the embedding, unless it has one of its own.
---@param w vlakern.Weights
---@param embedding vlakern.Tensor
---@param eps number
---@return table
local function pack_lm_head(w, embedding, eps)
   local count, width = table.unpack(embedding:shape())
   local decoder = {weight = w:has "decoder.weight" and w:get("decoder.weight", {count, width}) or embedding,
      bias = w:get("bias", {count})}
   return {dense = w:pack {w:linear("dense", width, width), act = "gelu"},
      decoder = w:pack {decoder, norm = w:norm("layer_norm", width), eps = eps}}
end

--- A file from EsmModel has no "esm." before its names, and no lm_head. Any other head is left out.
---@param file vlakern.Weights
---@return vlakern.EsmWeights
function packing.pack(file)
   check_kind(file)
   local sizes, body = read_sizes(file), file:has(EMBEDDING) and file or file:under "esm"
   local shape = {#tokens.NAMES, sizes.width}
   local dtype, device = file.dtype or "float32", file.device or body:get(EMBEDDING, shape):device()
   local wide = {dtype = dtype == "float64" and dtype or "float32", device = device}
   local w, encoder = weights.open(body, wide), weights.open(body:under "encoder", {dtype = dtype, device = device})
   local packed = {dtype = dtype, device = device, token_dropout = w:setting("token_dropout", "boolean", false),
      embedding = w:tensor(EMBEDDING, shape), blocks = {},
      frequencies = read_frequencies(w, sizes.width // sizes.heads // 2),
      final_norm = w:layer_norm("encoder.emb_layer_norm_after", sizes.width, {eps = sizes.eps})}
   for i = 1, sizes.blocks do packed.blocks[i] = pack_block(encoder:under("layer." .. i - 1), sizes) end
   encoder:finish()
   if w:has "contact_head.regression.weight" then
      local beta = w:tensor("contact_head.regression.weight", {1, sizes.blocks * sizes.heads})
      packed.contact_head = {weight = beta:reshape {sizes.blocks, sizes.heads}:keep(),
         bias = w:tensor("contact_head.regression.bias", {1})}
   end
   if file:has "lm_head.dense.weight" then
      packed.lm_head = pack_lm_head(weights.open(file:under "lm_head", wide), packed.embedding, sizes.eps)
   end
   return packed
end

return packing
