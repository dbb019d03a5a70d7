---@meta
-- Index tensors, which hold positions from 1.

local vk = require "vlakern.core" ---@class vlakern

---@class vlakern.SortOptions
---@field descending boolean?
---@field stable boolean? changes nothing: every sort is stable

--- The positions on an axis that a vector of integers names. `t[index]` does this on the first axis, for an index of
--- any shape.
--- ```lua
--- local index = vk.tensor({3, 1, 3}, {dtype = "int64"})
--- print(vk.tensor {10, 20, 30}:index_select(1, index))  --> {30, 10, 30}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@param index vlakern.Tensor
---@return vlakern.Tensor
function vk.index_select(t, axis, index) end

--- For each entry of `index`, t's element at the same place, but at that position on the axis: on axis 2, `out[i][j] =
--- t[i][index[i][j]]`.
--- ```lua
--- local index = vk.tensor({{2}, {1}}, {dtype = "int64"})
--- print(vk.tensor {{1, 2}, {3, 4}}:gather(2, index))  --> {{2}, {3}}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@param index vlakern.Tensor
---@return vlakern.Tensor
function vk.gather(t, axis, index) end

--- A copy of `t` with each position of `source` on the axis added to the position that `index` names. The sums are
--- repeatable.
--- ```lua
--- local index = vk.tensor({2, 2, 1}, {dtype = "int64"})
--- print(vk.zeros {2}:index_add(1, index, vk.tensor {1, 10, 100}))  --> {100, 11}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@param index vlakern.Tensor
---@param source vlakern.Tensor of t's type
---@return vlakern.Tensor
function vk.index_add(t, axis, index, source) end

---@param t vlakern.Tensor
---@param axis integer
---@param index vlakern.Tensor
---@param source vlakern.Tensor of t's type
---@return vlakern.Tensor
function vk.index_add_(t, axis, index, source) end

--- The reverse of `gather`: a copy of `t` in which, on axis 2, `out[i][index[i][j]] = source[i][j]`. Where several land
--- in one place, the last stays.
--- ```lua
--- local index = vk.tensor({{2}, {1}}, {dtype = "int64"})
--- print(vk.zeros {2, 2}:scatter(2, index, 7))  --> {{0, 7}, {7, 0}}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@param index vlakern.Tensor
---@param source vlakern.Tensor|number|boolean
---@return vlakern.Tensor
function vk.scatter(t, axis, index, source) end

---@param t vlakern.Tensor
---@param axis integer
---@param index vlakern.Tensor
---@param source vlakern.Tensor|number|boolean
---@return vlakern.Tensor
function vk.scatter_(t, axis, index, source) end

--- As `scatter`, but adds what lands. The sums are repeatable.
--- ```lua
--- local votes = vk.tensor({3, 1, 3}, {dtype = "int64"})
--- print(vk.zeros {3}:scatter_add(1, votes, 1))  --> {1, 0, 2}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@param index vlakern.Tensor
---@param source vlakern.Tensor|number|boolean
---@return vlakern.Tensor
function vk.scatter_add(t, axis, index, source) end

---@param t vlakern.Tensor
---@param axis integer
---@param index vlakern.Tensor
---@param source vlakern.Tensor|number|boolean
---@return vlakern.Tensor
function vk.scatter_add_(t, axis, index, source) end

--- As `scatter`, but combines what lands with t's element. With `{include_self = false}`, that shows only where nothing
--- lands.
--- ```lua
--- local group = vk.tensor({1, 1, 3}, {dtype = "int64"})
--- local values = vk.tensor {-5, -2, 4}
--- print(vk.zeros {3}:scatter_reduce(1, group, values, "amax", {include_self = false}))  --> {-2, 0, 4}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@param index vlakern.Tensor
---@param source vlakern.Tensor|number|boolean
---@param reduce "sum"|"amax"|"amin"
---@param options {include_self: boolean?}?
---@return vlakern.Tensor
function vk.scatter_reduce(t, axis, index, source, reduce, options) end

---@param t vlakern.Tensor
---@param axis integer
---@param index vlakern.Tensor
---@param source vlakern.Tensor|number|boolean
---@param reduce "sum"|"amax"|"amin"
---@param options {include_self: boolean?}?
---@return vlakern.Tensor
function vk.scatter_reduce_(t, axis, index, source, reduce, options) end

--- Adds a last axis of `classes` elements, which is 1 at each label, counted from 1, and else 0.
--- ```lua
--- print(vk.tensor({1, 3}, {dtype = "int64"}):one_hot(3))  --> {{1, 0, 0}, {0, 0, 1}}
--- ```
---@param index vlakern.Tensor
---@param classes integer
---@param options {dtype: string?}? int64 by default
---@return vlakern.Tensor
function vk.one_hot(index, classes, options) end

--- The positions of the elements that are not zero, one row each, in row-major order. It waits for the device, as
--- `t[mask]` does.
--- ```lua
--- print(vk.tensor {{0, 5}, {7, 0}}:nonzero())  --> {{1, 2}, {2, 1}}
--- ```
---@param t vlakern.Tensor
---@return vlakern.Tensor positions int64 of [count, axes]
function vk.nonzero(t) end

--- The positions that sort an axis. Equal elements keep their order, and NaN counts as the largest.
--- ```lua
--- print(vk.tensor {30, 10, 20}:argsort())  --> {2, 3, 1}
--- ```
---@param t vlakern.Tensor
---@param axis (integer|vlakern.SortOptions)? the last by default
---@param options vlakern.SortOptions?
---@return vlakern.Tensor
function vk.argsort(t, axis, options) end

--- The position, from 1 to n + 1, that each value would take in an ascending vector: before its equals or, with `{right
--- = true}`, after them. With more axes, each line of `values` is sought in its own line of `sorted`.
--- ```lua
--- print(vk.searchsorted(vk.tensor {10, 20, 30}, vk.tensor {5, 20, 35}))  --> {1, 2, 4}
--- ```
---@param sorted vlakern.Tensor
---@param values vlakern.Tensor|number
---@param options {right: boolean?}?
---@return vlakern.Tensor
function vk.searchsorted(sorted, values, options) end
