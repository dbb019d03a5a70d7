-- The pose command: a demo, tensors in a file, or a scan.
local vk = require "vlakern"
local command = require "vlakern.command"
local frames = require "vlakern.pose.motion"

local DEMO_BATCH, DEMO_POINTS, DEMO_SEED = 8, 512, 0

---@param text string
---@return number?
---@return string?
local function finite_number(text)
   local value = tonumber(text)
   if value and value - value == 0 then return value end
   return nil, ("needs a number, got '%s'"):format(text)
end

---@param parser table
local function add_options(parser)
   parser:option("--input", "Tensors named points, quat and trans (safetensors, .npz or PyTorch)."):argname "FILE"
   parser:option("--order", "Of quaternions that have no names (default: wxyz in --input, xyzw in --pose).")
      :choices {"wxyz", "xyzw"}:argname "ORDER"
   parser:option("--cloud", "A scan: .ply, .pcd, raw .bin, .xyz, .csv, .npy, .npz or .safetensors."):argname "FILE"
   parser:option("--columns", "The scan's columns, such as x,y,z,nx,ny,nz, or their number (default for a .bin: "
      .. "x,y,z,intensity)."):argname "NAMES":convert(function(text) return tonumber(text) or text end)
   parser:option("--file-dtype", "The type of a .bin's numbers (default: float32)."):choices {"float32", "float64"}
      :argname "TYPE"
   parser:option("--pose", "A matrix or a trajectory (TUM, KITTI, or with a header), in text or .npy. Repeat it for a "
      .. "chain of frames, from the sensor outwards."):argname "FILE":count "*"
   parser:option("--pose-columns", "The trajectory's columns, such as t,qw,qx,qy,qz,x,y,z; _ is one to ignore.")
      :argname "NAMES"
   parser:option("--time", "The time at which to take a trajectory's pose."):argname "T":convert(finite_number)
   parser:flag("--inverse", "Move the points the other way.")
   parser:option("--out", "Where to write the result; the name's ending gives the format."):argname "FILE"
end

---@param options table
local function check_combination(options)
   if options.input and options.cloud then command.fail "give --input or --cloud, not both" end
   if options.cloud and #options.pose == 0 then command.fail "--cloud needs --pose" end
   if not options.cloud and #options.pose > 0 then command.fail "--pose needs --cloud" end
   if not options.cloud and options.time then command.fail "--time needs --cloud and --pose" end
   if not (options.input or options.cloud) and options.order then command.fail "--order needs --input or --pose" end
   if not options.cloud and (options.columns or options.file_dtype or options.pose_columns) then
      command.fail "--columns, --file-dtype and --pose-columns need --cloud"
   end
   if (options.input or options.cloud) and not options.out then
      command.fail("%s needs --out", options.input and "--input" or "--cloud")
   end
   -- A scan may be moved in place, as it keeps all its fields.
   command.check_out(options, "input")
end

---@param path string
---@param points vlakern.Tensor
local function save_points(path, points)
   vk.save(path, path:lower():find "%.npy$" and points or {points = points})
   print(("wrote %s points %s to %s"):format(points:dtype(), points:shape(), path))
end

---@param options table
local function run_demo(options)
   local like = {dtype = options.dtype, device = options.device}
   vk.seed(DEMO_SEED)
   local points = vk.randn({DEMO_BATCH, DEMO_POINTS, 3}, like)
   local quat, trans = vk.randn({DEMO_BATCH, 4}, like), vk.randn({DEMO_BATCH, 3}, like)
   local moved = vk.pose.transform(points, quat, trans, {inverse = options.inverse})
   local back = vk.pose.transform(moved, quat, trans, {inverse = not options.inverse})
   local function first(t) return ("(%.4f, %.4f, %.4f)"):format(table.unpack(t[1][1]:totable())) end
   print(("moved %d x %d random %s points on %s"):format(DEMO_BATCH, DEMO_POINTS, points:dtype(),
      vk.device_name(options.device)))
   print(("the first goes from %s to %s"):format(first(points), first(moved)))
   print(("moving them back misses by at most %.1e"):format((back - points):abs():amax():item()))
   if options.out then save_points(options.out, moved) end
end

--- The arithmetic is in float64 if any input is, and --dtype sets the type of the result.
---@param options table
local function run_tensors(options)
   local tensors, dtype = vk.load(options.input, {device = options.device}), options.dtype or "float32"
   for _, name in ipairs {"points", "quat", "trans"} do
      if vk.is_tensor(tensors) or not vk.is_tensor(tensors[name]) then
         command.fail("%s has no tensor named '%s' (a bare cloud goes to --cloud)", options.input, name)
      end
      if tensors[name]:dtype():find "64" then dtype = "float64" end
   end
   if not options.order then print(("assumed: %s: quat is w x y z (--order)"):format(options.input)) end
   command.pass_over(options.input, tensors, {"points", "quat", "trans"})
   local moved = vk.pose.transform(tensors.points:to(dtype), tensors.quat:to(dtype), tensors.trans:to(dtype),
      {order = options.order, inverse = options.inverse})
   save_points(options.out, moved:to(options.dtype or dtype))
end

---@param options table
local function run_cloud(options)
   local links = {}
   for i, path in ipairs(options.pose) do
      links[i] = frames.read(path, {file_order = options.order, columns = options.pose_columns})
      if links[i].varies and not options.time then command.fail("%s is a trajectory: give --time", path) end
   end
   local motion = frames.chain(links)
   if options.time and not motion.varies then command.fail "--time needs a trajectory, and --pose gives none" end
   if options.inverse then motion = motion:inverse() end
   local cloud = vk.pose.read_cloud(options.cloud,
      {columns = options.columns, file_dtype = options.file_dtype, device = options.device})
   local moved = motion:apply_to_cloud(cloud, {time = options.time, dtype = options.dtype})
   local left_out = vk.pose.write_cloud(options.out, moved)
   print(("wrote %d points to %s"):format(#moved.points, options.out))
   if #left_out > 0 then
      io.stderr:write(("pose: %s cannot hold %s\n"):format(options.out, table.concat(left_out, ", ")))
   end
end

---@type vlakern.CommandSpec
return {
   name = "pose",
   description = "Moves points by rigid poses. With no files it runs a seeded demo.",
   epilog = "By default the result keeps the type of the points, and becomes float64 where map coordinates need it.",
   dtype = false,
   types = {"float32", "float64"},
   options = add_options,
   run = function(options)
      check_combination(options)
      local run = options.cloud and run_cloud or options.input and run_tensors or run_demo
      run(options)
   end,
}
