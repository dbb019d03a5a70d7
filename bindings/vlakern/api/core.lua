---@meta vlakern.core

---@class vlakern
---@field version string
local vk = {}

--- A strided array on one device. Every function that takes a tensor first is also its method.
---@class vlakern.Tensor: vlakern
---@field [integer|table|vlakern.Tensor] any
---@operator add(vlakern.Tensor|number): vlakern.Tensor
---@operator sub(vlakern.Tensor|number): vlakern.Tensor
---@operator mul(vlakern.Tensor|number): vlakern.Tensor
---@operator div(vlakern.Tensor|number): vlakern.Tensor
---@operator pow(vlakern.Tensor|number): vlakern.Tensor
---@operator idiv(vlakern.Tensor|number): vlakern.Tensor
---@operator mod(vlakern.Tensor|number): vlakern.Tensor
---@operator band(vlakern.Tensor|boolean): vlakern.Tensor
---@operator bor(vlakern.Tensor|boolean): vlakern.Tensor
---@operator bxor(vlakern.Tensor|boolean): vlakern.Tensor
---@operator bnot: vlakern.Tensor
---@operator unm: vlakern.Tensor
---@operator len: integer

return vk
