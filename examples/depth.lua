-- A depth image becomes points, which are moved to the world frame and cropped to a box.
-- Usage: ./run repl examples/depth.lua INPUT [OUTPUT.npy]
-- INPUT holds `depth` of [rows, columns] in millimetres, with 0 for no reading; `intrinsics` as fx, fy, cx, cy;
-- the camera's pose as `quat` (w, x, y, z) and `trans`; and the box's corners `low` and `high`, in metres.
local vk = require "vlakern"

assert(arg[1], "usage: depth.lua INPUT [OUTPUT.npy]")
local frame = require("vlakern.weights").open(arg[1])
local fx, fy, cx, cy = frame.intrinsics:unbind()

-- Intrinsics count pixels from 0.
local z = frame.depth / 1000
local row, column = vk.meshgrid(vk.arange(0, z:size(1) - 1), vk.arange(0, z:size(2) - 1))
local camera = vk.stack({(column - cx) * z / fx, (row - cy) * z / fy, z}, -1)

local world = vk.pose.transform(camera, frame.quat, frame.trans)
local inside = (world:ge(frame.low) & world:le(frame.high)):all(-1)
local points = world[inside & z:gt(0)]
if arg[2] then vk.save(arg[2], points) else print(points) end
