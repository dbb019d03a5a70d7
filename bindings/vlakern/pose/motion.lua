-- Motions between frames: fixed ones, trajectories, and chains of them such as sensor → body → world.
-- Poses are held and composed in float64, and the points are touched once.
local vk = require "vlakern"
local arguments = require "vlakern.pose.arguments"
local check = require "vlakern.check"
local precision = require "vlakern.pose.precision"
local turn_fields = require "vlakern.pose.fields"

local frames = {}

--- What takes coordinates in one frame to those in another.
---@class vlakern.Motion
---@field varies boolean whether it needs a time
---@field package pose_at fun(times: vlakern.Tensor?): vlakern.Tensor, vlakern.Tensor
---@field package prepared table<string, table> a fixed motion's pose, ready for each device and type of points
local Motion = {__name = "vlakern.Motion"}
Motion.__index = Motion

--- `pose_at` gives a unit (w, x, y, z) and a translation, on the device of `times`, or else on the CPU.
---@return vlakern.Motion
local function new_motion(varies, pose_at)
   return setmetatable({varies = varies, pose_at = pose_at, prepared = {}}, Motion)
end

---@param name string
---@param value any
---@return vlakern.Motion
local function check_motion(name, value)
   if getmetatable(value) ~= Motion then check.fail("%s must be a motion, got %s", name, check.describe(value)) end
   return value
end

local function unit(quat, order) return vk.pose.normalize(vk.pose.reorder(quat, order, "wxyz")) end

--- Holds float64 copies of the tensors. The result returns them on the device of its argument, or on the CPU.
---@param tensors vlakern.Tensor[]
---@return fun(beside: vlakern.Tensor?): ...: vlakern.Tensor
local function hold(tensors)
   local function copies(source, device)
      local held = {}
      for i, t in ipairs(source) do held[i] = t:to(device):to "float64":clone():keep() end
      return held
   end
   local by_device = {cpu = copies(tensors, "cpu")}
   return function(beside)
      local device = beside and beside:device() or "cpu"
      by_device[device] = by_device[device] or copies(by_device.cpu, device)
      return table.unpack(by_device[device])
   end
end

---@param name string
---@param time any
---@return vlakern.Tensor
local function as_times(name, time)
   if type(time) == "number" then return vk.tensor(time, {dtype = "float64", device = "cpu"}) end
   if not vk.is_tensor(time) then check.fail("%s must be a number or a tensor, got %s", name, check.describe(time)) end
   local dtype = check.type(name, time, "tensor"):dtype()
   if dtype ~= "float64" and dtype ~= "int64" then
      check.fail("%s must be float64 or int64, since timestamps do not fit less, got %s", name, dtype)
   end
   return time:to "float64"
end

--- A pose that does not change, such as a sensor's mounting. `trans` may be nil, and both may have batch axes.
--- ```lua
--- local frames = require "vlakern.pose.motion"
--- local mount = frames.fixed(vk.tensor {1, 0, 0, 1}, vk.tensor {0.2, 0, 1.5})
--- print(mount:apply(vk.tensor {1, 0, 0}))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param trans vlakern.Tensor? [..., 3]
---@param options? {order: string?}
---@return vlakern.Motion
function frames.fixed(quat, trans, options)
   local order = arguments.order(options)
   local wide_quat = arguments.tensor("quat", quat, 4):to "cpu":to "float64"
   local wide_trans = trans == nil and vk.zeros({3}, {dtype = "float64", device = "cpu"})
      or arguments.tensor("trans", trans, 3):to "cpu":to "float64"
   -- The inverse checks that the two broadcast, and has the shapes that they take.
   local whole_quat, whole_trans = vk.pose.inverse(wide_quat, wide_trans)
   local held = hold {whole_quat:copy_(unit(wide_quat, order)), assert(whole_trans):copy_(wide_trans)}
   return new_motion(false, held)
end

---@param times vlakern.Tensor
---@param first number
---@param last number
local function check_covered(times, first, last)
   local outside = times:ge(first):logical_and(times:le(last)):logical_not():flatten()
   if not outside:any():item() then return end
   check.fail("the time %.16g is outside the trajectory, which runs from %.16g to %.16g",
      times:flatten()[outside:to "uint8":argmax():item()]:item(), first, last)
end

--- Poses at rising times. Between two of them the rotation follows `slerp` and the translation a straight line.
--- A time outside them is an error, or with `clamp` takes the nearer end.
--- ```lua
--- local frames = require "vlakern.pose.motion"
--- local times = vk.tensor({1700000000, 1700000001}, {dtype = "float64"})
--- local path = frames.trajectory(times, vk.tensor {{1, 0, 0, 0}, {1, 0, 0, 1}}, vk.tensor {{0, 0, 0}, {2, 0, 0}})
--- print(path:at(1700000000.25))
--- ```
---@param times vlakern.Tensor [N], float64 or int64
---@param quat vlakern.Tensor [N, 4]
---@param trans vlakern.Tensor [N, 3]
---@param options? {order: string?, clamp: boolean?}
---@return vlakern.Motion
function frames.trajectory(times, quat, trans, options)
   local order, settings = arguments.order(options, {clamp = "boolean"})
   local clamp = settings.clamp
   times = as_times("times", check.type("times", times, "tensor")):to "cpu"
   quat, trans = arguments.tensor("quat", quat, 4), arguments.tensor("trans", trans, 3)
   local count = times:numel()
   if count == 0 or times:dim() ~= 1 or quat:dim() ~= 2 or trans:dim() ~= 2 or #quat ~= count or #trans ~= count then
      check.fail("times, quat and trans must be [N], [N, 4] and [N, 3] with N above 0, got %s, %s and %s",
         times:shape(), quat:shape(), trans:shape())
   end
   local rises = count == 1 or times[{{2, -1}}]:ge(times[{{1, -2}}]):all():item()
   if not (rises and times:isfinite():all():item()) then check.fail("times must be finite and never fall") end
   local first, last = times[1]:item(), times[-1]:item()
   local held = hold {times, unit(quat:to "float64", order), trans}

   return new_motion(true, function(wanted)
      if not clamp then check_covered(wanted, first, last) end
      local stamps, quats, places = held(wanted)
      local flat = wanted:flatten():clamp(first, last)
      local next_row = stamps:searchsorted(flat, {right = true})
      local before, after = (next_row - 1):clamp(1, count), next_row:clamp(1, count)
      local start = stamps:index_select(1, before)
      local elapsed, span = flat - start, stamps:index_select(1, after) - start
      local fraction = vk.where(span:gt(0), elapsed / span, elapsed)
      local turn = vk.pose.slerp(quats:index_select(1, before), quats:index_select(1, after), fraction)
      local from = places:index_select(1, before)
      local place = from + (places:index_select(1, after) - from) * fraction:unsqueeze(2)
      local function shaped(t, width)
         local shape = {table.unpack(wanted:shape())}
         shape[#shape + 1] = width
         return t:reshape(shape)
      end
      return shaped(turn, 4), shaped(place, 3)
   end)
end

--- The motion in a file that `vk.pose.read` reads: a fixed one for a matrix, and else a trajectory.
--- ```lua
--- assert(io.open("path.txt", "w")):write("10 0 0 0 0 0 0 1\n11 2 0 0 0 0 0 1\n"):close()
--- print(require "vlakern.pose.motion".read "path.txt":at(10.5))
--- ```
---@param path string
---@param options? {clamp: boolean?, file_order: string?, columns: string|string[]|nil}
---@return vlakern.Motion
function frames.read(path, options)
   options = check.options(options, {clamp = "boolean", file_order = "string", columns = "any"})
   local quat, trans, times = vk.pose.read(path,
      {file_order = options.file_order, columns = options.columns, device = "cpu"})
   return times and frames.trajectory(times, quat, trans, {clamp = options.clamp}) or frames.fixed(quat, trans)
end

--- Batch axes line up at the front, as they do with the points.
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
local function compose(quat_a, trans_a, quat_b, trans_b)
   while quat_a:dim() < quat_b:dim() do quat_a, trans_a = quat_a:unsqueeze(-2), trans_a:unsqueeze(-2) end
   while quat_b:dim() < quat_a:dim() do quat_b, trans_b = quat_b:unsqueeze(-2), trans_b:unsqueeze(-2) end
   local quat, trans = vk.pose.compose(quat_a, trans_a, quat_b, trans_b)
   return quat, trans --[[@as vlakern.Tensor]]
end

--- Motions one after another, listed in the order in which a point goes through them.
--- ```lua
--- local frames = require "vlakern.pose.motion"
--- local sensor_to_body = frames.fixed(vk.tensor {1, 0, 0, 1}, vk.tensor {0.2, 0, 1.5})
--- local body_to_world = frames.fixed(vk.tensor {1, 0, 0, 0}, vk.tensor {30, 40, 0})
--- local world = frames.chain {sensor_to_body, body_to_world}:apply(vk.randn {1000, 3})
--- ```
---@param motions vlakern.Motion[]
---@return vlakern.Motion
function frames.chain(motions)
   local links, varies = {}, false
   for i = 1, math.max(#check.type("motions", motions, "table"), 1) do
      links[i] = check_motion("entry " .. i, motions[i])
      varies = varies or links[i].varies
   end
   return new_motion(varies, function(times)
      local quat, trans = links[1].pose_at(times)
      for i = 2, #links do
         local next_quat, next_trans = links[i].pose_at(times)
         quat, trans = compose(next_quat, next_trans, quat, trans)
      end
      return quat, trans
   end)
end

--- The motion that goes the other way.
--- ```lua
--- local mount = require "vlakern.pose.motion".fixed(vk.tensor {1, 0, 0, 1}, vk.tensor {0.2, 0, 1.5})
--- print(mount:inverse():at())
--- ```
---@return vlakern.Motion
function Motion:inverse()
   check_motion("self", self)
   return new_motion(self.varies, function(times) return vk.pose.inverse(self.pose_at(times)) end)
end

---@param motion vlakern.Motion
---@param time any
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
local function evaluate(motion, time)
   if time == nil and motion.varies then check.fail("a trajectory needs a time") end
   return motion.pose_at(time ~= nil and as_times("time", time) or nil)
end

--- The pose at a time, or at each of a tensor of times, in float64. It lies on `device`: by default that of the times,
--- or else the default device. A motion with no trajectory in it needs no time.
--- ```lua
--- local mount = require "vlakern.pose.motion".fixed(vk.tensor {1, 0, 0, 1}, vk.tensor {0.2, 0, 1.5})
--- local quat, trans = mount:at(nil, {order = "xyzw"})
--- ```
---@param time number|vlakern.Tensor|nil
---@param options? {order: string?, device: string?}
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
function Motion:at(time, options)
   check_motion("self", self)
   local order, settings = arguments.order(options, {device = "string"})
   local quat, trans = evaluate(self, time)
   local device = vk.is_tensor(time) and not settings.device and quat:device() or check.device(settings.device)
   return vk.pose.reorder(quat, "wxyz", order):to(device), trans:to(device):clone()
end

--- The pose on the points' device, in the type that the arithmetic needs. A fixed motion's is made once.
---@param motion vlakern.Motion
---@param time any
---@param device string
---@param dtype string the least that it may be
---@return {quat: vlakern.Tensor, trans: vlakern.Tensor, dtype: string}
local function prepare(motion, time, device, dtype)
   local key = device .. dtype
   if motion.prepared[key] then return motion.prepared[key] end
   local quat, trans = evaluate(motion, motion.varies and time or nil)
   if trans:abs():ge(precision.FAR):any():item() then dtype = "float64" end
   local ready = {quat = quat:to(dtype):to(device), trans = trans:to(dtype):to(device), dtype = dtype}
   if not motion.varies then
      ready.quat:keep()
      ready.trans:keep()
      motion.prepared[key] = ready
   end
   return ready
end

local APPLY_OPTIONS = {time = "any", dtype = "string"}

---@param motion vlakern.Motion
---@param points vlakern.Tensor
---@param options table?
---@return vlakern.Tensor moved
---@return vlakern.Tensor quat
local function move(motion, points, options)
   check_motion("self", motion)
   options = check.options(options, APPLY_OPTIONS)
   local given, asked = check.type("points", points, "tensor"):dtype(), options.dtype
   check.choice("the points' type", given, precision.DTYPES)
   check.choice("dtype", asked or given, precision.DTYPES)
   local ready = prepare(motion, options.time, points:device(), asked == "float64" and asked or given)
   local moved = vk.pose.transform(ready.dtype == given and points or points:to(ready.dtype), ready.quat, ready.trans)
   return asked and moved:to(asked) or moved, ready.quat
end

--- Moves points [..., 3 or more]. `time` is a number, or a tensor with a time for each batch or each point.
--- The result is float64 if the points are, or if the translation reaches 8,192, where float32 no longer holds
--- millimetres; `dtype` fixes its type.
--- ```lua
--- local frames = require "vlakern.pose.motion"
--- local on_map = frames.fixed(vk.tensor {1, 0, 0, 1}, vk.tensor({456789.123, 5432109.876, 310}, {dtype = "float64"}))
--- print(on_map:apply(vk.randn {4, 3}):dtype())
--- ```
---@param points vlakern.Tensor
---@param options? {time: number|vlakern.Tensor|nil, dtype: string?}
---@return vlakern.Tensor
function Motion:apply(points, options)
   return (move(self, points, options))
end

--- A new cloud whose points are moved as by `apply`, and whose normals and splats are rotated. It shares its other
--- fields' storage, and warns of those that may have a direction.
--- ```lua
--- local mount = require "vlakern.pose.motion".fixed(vk.tensor {1, 0, 0, 1}, vk.tensor {0.2, 0, 1.5})
--- local cloud = mount:apply_to_cloud {points = vk.randn {100, 3}, normals = vk.randn {100, 3}}
--- ```
---@param cloud vlakern.Cloud
---@param options? {time: number|vlakern.Tensor|nil, dtype: string?}
---@return vlakern.Cloud
function Motion:apply_to_cloud(cloud, options)
   arguments.cloud(cloud)
   local points, quat = move(self, cloud.points, options)
   local normals = cloud.normals and arguments.tensor("normals", cloud.normals, 3)
   return {points = points, fields = turn_fields(cloud, quat), layout = cloud.layout,
      normals = normals and vk.pose.transform(normals, quat:to(normals:dtype()))}
end

check.publish(Motion, "vlakern.motion")
return check.publish(frames, "vlakern.pose.motion")
