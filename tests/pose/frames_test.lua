local lu = require "luaunit"
local vk = require "vlakern"
local frames = require "vlakern.models.pose"
local reference = require "tests.pose.reference"
local support = require "tests.support"

local tests = {}

local START = 1305031098.5
local TIMES = {START, START + 0.125, START + 0.125, START + 1}
local QUATS = {{1, 0, 0, 0}, {-0.5, 0.5, 0.5, 0.5}, {0.6, 0.8, 0, 0}, {0, 0.6, 0, 0.8}}
local PLACES = {{0, 0, 0}, {1, 2, 3}, {1, 2, 4}, {8, -5, 4}}
local MOUNT_QUAT, MOUNT_PLACE, MAP_ORIGIN = {1, 2, 3, 4}, {0.25, 0, 1.5}, {456789.123, 5432109.876, 310}

local function wide(values, device)
   return vk.tensor(values, {dtype = "float64", device = device or "cpu"})
end

local function trajectory(options)
   return frames.trajectory(wide(TIMES), wide(QUATS), wide(PLACES), options)
end

local function mount()
   return frames.fixed(wide(MOUNT_QUAT), wide(MOUNT_PLACE))
end

local function pose_at(time)
   local row = time < TIMES[2] and 1 or 3
   local fraction, place = (time - TIMES[row]) / (TIMES[row + 1] - TIMES[row]), {}
   for i = 1, 3 do place[i] = PLACES[row][i] * (1 - fraction) + PLACES[row + 1][i] * fraction end
   return reference.slerp(QUATS[row], QUATS[row + 1], fraction), place
end

local function in_world(point, time)
   return reference.move(reference.move(point, MOUNT_QUAT, MOUNT_PLACE), pose_at(time))
end

support.on_devices(tests, "a_time_for_the_scan_each_batch_or_each_point", function(device)
   local chain = frames.chain {mount(), trajectory()}
   local times = {{START, START + 0.001, START + 0.125}, {START + 0.126, START + 0.7, START + 1}}
   local points = vk.arange(1, 24, {device = device, dtype = "float64"}):reshape {2, 3, 4}
   for _, case in ipairs {
      {START + 0.3, function() return START + 0.3 end},
      {wide({times[1][2], times[2][2]}, device), function(batch) return times[batch][2] end},
      {wide(times, device), function(batch, point) return times[batch][point] end},
      {wide(times), function(batch, point) return times[batch][point] end},
   } do
      local wanted = points:totable()
      for batch, rows in ipairs(wanted) do
         for point, row in ipairs(rows) do rows[point] = in_world(row, case[2](batch, point)) end
      end
      local moved = chain:apply(points, {time = case[1]})
      support.assert_close(moved, wanted)
      support.assert_close(chain:inverse():apply(moved, {time = case[1]}), points)
      support.assert_close(chain:apply(points:to "float32", {time = case[1]}), wanted)
   end
end)

support.on_devices(tests, "map_coordinates_become_float64", function(device)
   local points = vk.tensor({{1, 2, 3}}, {device = device})
   local to_map = frames.chain {mount(), frames.fixed(wide {1, 0, 0, 1}, wide(MAP_ORIGIN))}
   local on_map = to_map:apply(points)
   lu.assertEquals(on_map:dtype(), "float64")
   support.assert_close(on_map[1], reference.move(reference.move({1, 2, 3}, MOUNT_QUAT, MOUNT_PLACE), {1, 0, 0, 1},
      MAP_ORIGIN), 1e-15)
   local back, there_and_back = to_map:inverse():apply(on_map, {dtype = "float32"}),
      frames.chain {to_map, to_map:inverse()}:apply(points)
   for _, result in ipairs {back, there_and_back} do
      lu.assertEquals(result:dtype(), "float32")
      support.assert_close(result, points, 1e-6)
   end
end)

support.on_devices(tests, "normals_turn_and_do_not_shift", function(device)
   local like = {device = device}
   local cloud = {points = vk.tensor({{1, 2, 3}}, like), normals = wide({{0, 0, 1}}, device)}
   cloud.fields = {ring = vk.ones({1}, like)}
   local moved = mount():apply_to_cloud(cloud)
   cloud.fields.ring:free()
   support.assert_close(moved.points[1], reference.move({1, 2, 3}, MOUNT_QUAT, MOUNT_PLACE))
   support.assert_close(moved.normals[1], reference.move({0, 0, 1}, MOUNT_QUAT), 1e-6)
   support.assert_equal(moved.fields.ring, {1})
end)

function tests.test_batches_line_up_at_the_front()
   local cameras = frames.fixed(wide {MOUNT_QUAT, {1, 0, 0, 0}}, wide {MOUNT_PLACE, {0, 0, 0}})
   local times = wide {{START, START + 0.5}, {START + 0.7, START + 1}}
   local moved = frames.chain {cameras, trajectory()}:apply(wide {1, 2, 3}, {time = times})
   support.assert_close(moved[1][2], in_world({1, 2, 3}, START + 0.5))
   support.assert_close(moved[2][1], reference.move({1, 2, 3}, pose_at(START + 0.7)))
end

support.on_devices(tests, "motions_own_their_tensors", function(device)
   support.assert_no_leak(function()
      local points, place = wide({1, 2, 3}, device), wide(MOUNT_PLACE)
      local fixed, path = vk.scope(function() return frames.fixed(wide(MOUNT_QUAT), place), trajectory() end)
      place:fill_(0)
      select(2, fixed:at(nil, {device = "cpu"})):fill_(0)
      local function tick()
         local world = path:apply(fixed:apply(points), {time = wide(START + 0.5, device)})
         support.assert_close(world, in_world({1, 2, 3}, START + 0.5))
      end
      vk.scope(tick)
      local live = vk.memory.stats {device = device}.live
      for _ = 1, 50 do vk.scope(tick) end
      lu.assertTrue(vk.memory.stats {device = device}.live <= live)
   end)
end)

function tests.test_the_ends_of_a_trajectory()
   local path, clamped = trajectory(), trajectory {clamp = true}
   support.assert_raises("1305031100.25 is outside the trajectory, which runs from 1305031098.5 to 1305031099.5",
      path.at, path, wide {START, START + 1.75})
   support.assert_raises("is outside", path.at, path, 0 / 0)
   support.assert_close(select(2, clamped:at(wide {0, math.huge})), {PLACES[1], PLACES[4]})
   local single = frames.trajectory(wide {5}, wide {{0, 0, 1, 0}}, wide {{1, 2, 3}}, {order = "xyzw"})
   support.assert_close(single:at(5, {device = "cpu"}), {0, 0, 0, 1})
end

function tests.test_misuses()
   local path, quats, places = trajectory(), wide(QUATS), wide(PLACES)
   support.assert_raises("a trajectory needs a time", path.apply, path, places)
   support.assert_raises("time must be float64 or int64", path.at, path, vk.tensor {START})
   support.assert_raises("times must be finite and never fall", frames.trajectory, wide {1, 2, 4, 3}, quats, places)
   support.assert_raises("got [2], [4, 4] and [4, 3]", frames.trajectory, wide {1, 2}, quats, places)
   support.assert_raises("entry 2 must be a motion, got a tensor", frames.chain, {path, quats})
   support.assert_raises("entry 1 must be a motion, got nil", frames.chain, {})
   support.assert_raises("self must be a motion", path.apply, places)
   support.assert_raises("dtype must be float32 or float64", path.apply, path, places, {dtype = "float16"})
end

function tests.test_a_real_trajectory()
   local path = frames.read(support.case "public/clouds/freiburg1_xyz-groundtruth.txt")
   local quat, trans = path:at((1305031098.6659 + 1305031098.6758) / 2, {device = "cpu", order = "xyzw"})
   support.assert_close(trans, {1.3553, 0.63055, 1.6370}, 1e-7)
   support.assert_close(quat, reference.unit {0.61305, 0.5964, -0.33135, -0.3983}, 1e-7)
end

return tests
