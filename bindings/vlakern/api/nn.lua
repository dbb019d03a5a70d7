---@meta
local vk = require "vlakern.core" ---@class vlakern

vk.nn = {}

--- Packed weights. A layer belongs to no scope; it goes with `layer:free()`, `<close>` or the collector.
---@class vlakern.Layer
---@field free fun(self: vlakern.Layer)

---@class vlakern.LayerSpec
---@field weight vlakern.Tensor|vlakern.Tensor[] [outputs, inputs], or up to 8 such that share their input
---@field bias vlakern.Tensor|(vlakern.Tensor|false)[]|nil
---@field norm vlakern.Tensor[]? {gain, shift} of a LayerNorm that comes first
---@field rms_norm vlakern.Tensor? the gain of an RMS norm that comes first, in the LayerNorm's place
---@field act string? "relu", "gelu" or "silu"; or "glu" and "swiglu": what a weight's first half of rows gives, times
--- the sigmoid or the SiLU of what its second half gives
---@field eps number? the norm's, 1e-5 by default
---@field dtype string? the weight's by default
---@field device string? the weight's by default

--- Packs a linear layer once, for `nn.linear`, `nn.mlp` and `nn.outer_linear`. It copies the weights.
--- ```lua
--- local norm = {vk.ones {16}, vk.zeros {16}}
--- local layer = vk.nn.layer {weight = vk.randn {64, 16}, bias = vk.zeros {64}, norm = norm, act = "relu"}
--- ```
---@param spec vlakern.LayerSpec
---@return vlakern.Layer
function vk.nn.layer(spec) end

---@class vlakern.LinearOptions
---@field scale vlakern.Tensor? one number a row; 0 gives 0, whatever it would have multiplied
---@field gate vlakern.Tensor|{[1]: vlakern.Tensor, [2]: vlakern.Layer}|nil the gate, or {x, layer} that give it
---@field residual vlakern.Tensor?
---@field planar boolean? stores each channel as a plane of its own, ready for a product by channel

--- residual + sigmoid(gate) · scale · act(norm(x) · Wᵀ + b), with one result for each of the layer's weights.
--- Rows keep x's order in memory, so a transposed x costs no copy.
--- ```lua
--- local x = vk.randn {4, 10, 16}
--- local q, k = vk.nn.linear(x, vk.nn.layer {weight = {vk.randn {8, 16}, vk.randn {8, 16}}})
--- local y = vk.nn.linear(q * k, vk.nn.layer {weight = vk.randn {16, 8}}, {residual = x})
--- ```
---@param x vlakern.Tensor [..., inputs]
---@param layer vlakern.Layer
---@param options vlakern.LinearOptions?
---@return vlakern.Tensor ...
function vk.nn.linear(x, layer, options) end

--- residual + linear(linear(x, up), down). The hidden layer is never stored whole.
--- ```lua
--- local up, down = vk.nn.layer {weight = vk.randn {64, 16}, act = "relu"}, vk.nn.layer {weight = vk.randn {16, 64}}
--- local x = vk.randn {10, 16}
--- x = vk.nn.mlp(x, up, down, {residual = x})
--- ```
---@param x vlakern.Tensor
---@param up vlakern.Layer
---@param down vlakern.Layer
---@param options {residual: vlakern.Tensor?}?
---@return vlakern.Tensor
function vk.nn.mlp(x, up, down, options) end

---@class vlakern.Update
---@field down vlakern.Layer adds down(h) to x
---@field up vlakern.Layer? h is up(x), or with an input, input · sigmoid(up(x))
---@field input vlakern.Tensor? h, where there is no `up`; it broadcasts over x's rows
---@field gate vlakern.Layer? in place of `up`: what is added is sigmoid(gate(x)) · down(input)

--- Applies one or two residual updates to x in turn, and then `layer`, with each row read once. It gives the new x,
--- and what `nn.linear` gives for that with `layer` and `options`.
--- ```lua
--- local function layer(outputs, inputs) return vk.nn.layer {weight = vk.randn {outputs, inputs}} end
--- local x, mixed = vk.randn {10, 16}, vk.randn {10, 8}
--- local gated_output = {input = mixed, up = layer(8, 16), down = layer(16, 8)}
--- local transition = {up = layer(64, 16), down = layer(16, 64)}
--- local y, q = vk.nn.chain(x, {gated_output, transition}, layer(4, 16))
--- print(y:shape(), q:shape())  --> [10, 16]  [10, 4]
--- ```
---@param x vlakern.Tensor [..., width]
---@param updates vlakern.Update[]
---@param layer vlakern.Layer?
---@param options {scale: vlakern.Tensor?, planar: boolean?}?
---@return vlakern.Tensor ...
function vk.nn.chain(x, updates, layer, options) end

---@class vlakern.AttentionOptions
---@field bias vlakern.Tensor? broadcasts to [..., heads, queries, keys]
---@field mask vlakern.Tensor? broadcasts to [..., keys]
---@field gate vlakern.Tensor? broadcasts to q
---@field causal boolean? the queries stand at the last keys, and see none after their own
---@field scale number? 1 / √width by default
---@field return_weights boolean?

--- sigmoid(gate) · softmax(q · kᵀ · scale + bias) · v. The scores are never stored whole, unless their softmax is
--- returned. With fewer key heads than query heads, each serves a run of adjacent query heads.
--- Where the mask is 0 the score is −1e9, so a row with no key left gives the mean of v. A negative mask is an
--- error: one that is to be added goes in `bias`. A query whose scores are all −inf gives 0.
--- ```lua
--- local q, k, v = vk.randn {5, 12, 4, 32}, vk.randn {5, 12, 4, 32}, vk.randn {5, 12, 4, 32}
--- local mixed = vk.nn.attention(q, k, v, {bias = vk.randn {4, 12, 12}, mask = vk.rand {5, 12}:gt(0.1)})
--- local keys = vk.randn {20, 2, 32}
--- local latest, weights = vk.nn.attention(vk.randn {3, 8, 32}, keys, keys, {causal = true, return_weights = true})
--- print(weights:shape())  --> [8, 3, 20]
--- ```
---@param q vlakern.Tensor [..., queries, heads, width]
---@param k vlakern.Tensor [..., keys, key heads, width], where the key heads divide the heads
---@param v vlakern.Tensor the same as k
---@param options vlakern.AttentionOptions?
---@return vlakern.Tensor
---@return vlakern.Tensor? weights [..., heads, queries, keys]
function vk.nn.attention(q, k, v, options) end

--- residual + scale · linear(einsum("sic,sjd->ijcd")), with c · d inputs. The outer product is never stored whole.
--- ```lua
--- local a, b = vk.randn {20, 6, 4}, vk.randn {20, 6, 4}
--- local z = vk.nn.outer_linear(a, b, vk.nn.layer {weight = vk.randn {8, 16}}, {scale = vk.tensor(1 / 20)})
--- ```
---@param a vlakern.Tensor [..., s, i, c]
---@param b vlakern.Tensor [..., s, j, d]
---@param layer vlakern.Layer
---@param options {scale: vlakern.Tensor?, residual: vlakern.Tensor?}?
---@return vlakern.Tensor
function vk.nn.outer_linear(a, b, layer, options) end

--- (x − mean) / √(variance + eps) · gain + shift, over the last axis.
--- ```lua
--- local y = vk.nn.layer_norm(vk.randn {10, 16}, vk.ones {16}, vk.zeros {16})
--- ```
---@param x vlakern.Tensor
---@param gain vlakern.Tensor?
---@param shift vlakern.Tensor?
---@param options {eps: number?}? eps is 1e-5 by default
---@return vlakern.Tensor
function vk.nn.layer_norm(x, gain, shift, options) end

--- x / √(mean(x²) + eps) · gain, over the last axis.
--- ```lua
--- print(vk.nn.rms_norm(vk.tensor {1, 7}, vk.tensor {1, 2}))  --> {0.2, 2.8}
--- ```
---@param x vlakern.Tensor
---@param gain vlakern.Tensor?
---@param options {eps: number?}? eps is 1e-5 by default
---@return vlakern.Tensor
function vk.nn.rms_norm(x, gain, options) end

--- Rotary positions: in each head, turns pair i of the channels by angle i of its position. A pair is channels i and
--- pairs + i or, with `interleaved`, two neighbours. Channels after the last pair stay as they are. Keep the angles in
--- float32, whatever x's type.
--- ```lua
--- local frequencies = 10000 ^ (vk.arange(0, 15) / -16)
--- local angles = vk.outer(vk.arange(0, 9), frequencies)
--- local q = vk.nn.rotary(vk.randn {2, 10, 4, 32}, angles)
--- ```
---@param x vlakern.Tensor [..., length, heads, width]
---@param angles vlakern.Tensor [..., length, pairs], in radians; its leading axes broadcast to x's
---@param options {interleaved: boolean?}?
---@return vlakern.Tensor
function vk.nn.rotary(x, angles, options) end

--- Chooses the kernels behind `vk.nn`, and returns the previous choice. "portable" leaves out those written for one
--- chip, and "plain" runs each op as its composition of plain ops.
--- ```lua
--- local previous = vk.use_kernels "portable"
--- vk.use_kernels(previous)
--- ```
---@param choice "best"|"portable"|"plain"
---@return "best"|"portable"|"plain"
function vk.use_kernels(choice) end
