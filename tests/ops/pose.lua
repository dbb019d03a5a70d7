local vk = require "vlakern"
local array = require "tests.support.array"
local record = require "tests.support.record"
local reference = require "tests.pose.reference"
local support = require "tests.support"
local T = record.input

local DTYPES = {"float32", "float64"}
local HALF = math.sqrt(0.5)
local XYZW = {order = "xyzw"}

local function row(a, ...)
   local index, values = {...}, {}
   local last = #index + 1
   for i = 1, a.shape[#a.shape] do
      index[last] = i
      values[i] = a:at(table.unpack(index))
   end
   return values
end

-- `f` takes one row of each operand, which broadcast, and gives `width` values.
local function by_rows(width, f, ...)
   local operands, firsts = {...}, {}
   for i, a in ipairs(operands) do firsts[i] = a:along(-1, function() return 0 end) end
   local shape = array.map(function() return 0 end, table.unpack(firsts)).shape
   shape[#shape + 1] = width
   return array.new(shape, function(...)
      local index, rows = {...}, {}
      local column = table.remove(index)
      for i, a in ipairs(operands) do rows[i] = row(a, table.unpack(index)) end
      return f(table.unpack(rows))[column]
   end)
end

local function transform(points, quat, trans, options)
   local shape = {table.unpack(points.shape)}
   local width = table.remove(shape)
   for _, a in ipairs {quat, trans} do
      for axis = 1, #a.shape - 1 do shape[axis] = (shape[axis] or 1) == 1 and a.shape[axis] or shape[axis] end
   end
   shape[#shape + 1] = width
   return array.new(shape, function(...)
      local index = {...}
      local function leading(a) return a and row(a, table.unpack(index, 1, #a.shape - 1)) end
      return reference.transform(leading(points), leading(quat), leading(trans), options)[index[#index]]
   end)
end

local function flat(rows)
   return array.of(rows).values
end

local function with_sizes(a, ...)
   local shape = {table.unpack(a.shape, 1, #a.shape - 1)}
   return a:reshape(table.move({...}, 1, select("#", ...), #shape + 1, shape))
end

-- Tools whose answers are stored, and which tests/pose/rotations_test.lua checks at length.
local function stored(cases, misuses)
   return {dtypes = DTYPES, cases = cases, misuses = misuses}
end

local function valid_file(name, contents)
   local path
   return function(device)
      path = path or support.temporary(name, contents)
      return {path, {device = device}}
   end
end

local QUARTER_TURN = {{0, -1, 0}, {1, 0, 0}, {0, 0, 1}}
local cloud_path

return {
   ["pose.transform"] = {
      dtypes = DTYPES,
      cases = {
         {T {2, 5, 3}, T {2, 4}, T {2, 3}, {order = "wxyz", inverse = false}},
         {T {2, 5, 3}, T {2, 4}, T {2, 3}, {order = "xyzw", inverse = true}},
         {T {2, 5, 4}, T {4}, T {3}}, {T {2, 5, 7}, T {2, 5, 4}, T {1, 3}}, {T {1, 5, 3}, T {3, 4}, T {3, 1, 3}},
         {T {2, 3, 2, 3}, T {1, 3, 4}, T {2, 1, 2, 3}}, {T {5, 3}, T {5, 4}}, {T {3}, T {4}, T {3}},
         {T {3}, T {2, 2, 4}, T {2, 3}}, {T {2, 0, 3}, T {2, 4}, T {2, 3}}, {T {0, 5, 3}, T {0, 4}, T {3}},
         {T {values = {1, 2, 3}}, T {values = {0, 0, 0, 0}}, T {values = {1, 1, 1}}, expect = {2, 3, 4}},
         {T {values = {1, 2, 3}}, T {values = {5, 0, 0, 5}}, T {values = {1, 1, 1}}, expect = {-1, 2, 4}},
      },
      reference = transform,
      misuses = {
         {T {8, 5, 3}, T {8, 3}, T {8, 3}, raises = "quat must be [8, 4], got [8, 3]"},
         {T {8, 5, 3}, T {5, 4}, T {8, 3}, raises = "quat must be [8, 4], got [5, 4]"},
         {T {8, 5, 3}, T {8, 4}, T {8, 4, 3}, raises = "trans must be [8, 5, 3], got [8, 4, 3]"},
         {T {5, 3}, T {5, 1, 4}, raises = "quat must be [5, 4], got [5, 1, 4]"},
         {T {5, 2}, T {4}, raises = "points must be [..., 3] or wider, got [5, 2]"},
         {T {5, 3, dtype = "bfloat16"}, T {4}, raises = "points must be float32 or float64, got bfloat16"},
         {T {5, 3}, T {4, dtype = "float64"}, raises = "quat must be float32, got float64"},
         {T {5, 3}, T {4}, T {3}, {order = "zyxw"}, raises = "order must be wxyz or xyzw, got 'zyxw'"},
         {T {5, 3}, T {4}, T {3}, {out = T {1, 5, 3}}, raises = "out must be [5, 3], got [1, 5, 3]"},
         {T {5, 3}, T {4}, T {3}, {out = T {5, 3, dtype = "float64"}}, raises = "out must be float32, got float64"},
      },
   },
   ["pose.normalize"] = {
      dtypes = DTYPES,
      cases = {{T {2, 3, 4}}, {T {0, 4}}},
      reference = function(quat) return by_rows(4, reference.unit, quat) end,
      misuses = {{T {3}, raises = "quat must be [..., 4], got [3]"}, {T {4, dtype = "int32"}, raises = "got int32"}},
   },
   ["pose.reorder"] = stored({
      {T {values = {1, 2, 3, 4}}, "xyzw", "wxyz", expect = {4, 1, 2, 3}},
      {T {values = {1, 2, 3, 4}}, "wxyz", "xyzw", expect = {2, 3, 4, 1}},
      {T {values = {1, 2, 3, 4}}, "xyzw", "xyzw", expect = {1, 2, 3, 4}},
   }, {{T {0, 4}, "xyzw", raises = "to must be wxyz or xyzw, got nil"}}),
   ["pose.compose"] = {
      dtypes = DTYPES,
      cases = {{T {5, 4}, T {5, 3}, T {5, 4}, T {5, 3}}, {T {4}, T {2, 1, 3}, T {3, 4}, T {3}},
         {T {2, 1, 4}, T {3}, T {4}, T {2, 3}}, {T {0, 4}, T {3}, T {4}, T {3}}},
      reference = function(...)
         return by_rows(4, function(a, _, b) return reference.unit(reference.product(a, b)) end, ...),
            by_rows(3, function(a, trans_a, _, trans_b) return reference.move(trans_b, a, trans_a) end, ...)
      end,
      misuses = {
         {T {5, 4}, T {5, 3}, T {2, 4}, T {3}, raises = "quat_b must have 5 or 1 on axis 1, got [2, 4]"},
         {T {4}, T {3, dtype = "float64"}, T {4}, T {3}, raises = "trans_a must be float32 on"},
         {T {4}, T {4}, raises = "trans_a must be [..., 3], got [4]"},
      },
   },
   ["pose.inverse"] = {
      dtypes = DTYPES,
      cases = {{T {5, 4}, T {5, 3}}, {T {4}, T {2, 2, 3}}, {T {0, 4}, T {3}}},
      reference = function(...)
         return by_rows(4, function(quat) return reference.conjugate(reference.unit(quat)) end, ...),
            by_rows(3, function(quat, trans) return reference.move_back({0, 0, 0}, quat, trans) end, ...)
      end,
      misuses = {{T {5, 4}, T {4, 3}, raises = "trans must have 5 or 1 on axis 1"}},
   },
   ["pose.slerp"] = {
      dtypes = DTYPES,
      cases = {{T {5, 4}, T {5, 4}, 0.3}, {T {4}, T {2, 4}, T {3, 1}}, {T {4}, T {4}, 1}, {T {0, 4}, T {4}, 0.5}},
      reference = function(a, b, fraction)
         fraction = array.of(fraction)
         fraction = fraction:reshape(table.move({1}, 1, 1, #fraction.shape + 1, {table.unpack(fraction.shape)}))
         return by_rows(4, function(x, y, share) return reference.slerp(x, y, share[1]) end, a, b, fraction)
      end,
      misuses = {{T {4}, T {4}, "half", raises = "fraction must be a tensor or a number, got 'half'"}},
   },
   ["pose.to_matrix"] = {
      dtypes = DTYPES,
      cases = {{T {2, 3, 4}}, {T {3, 4}}, {T {4}}, {T {0, 4}}},
      reference = function(quat)
         return with_sizes(by_rows(9, function(q) return flat(reference.matrix(q)) end, quat), 3, 3)
      end,
      misuses = {{T {4}, {degrees = true}, raises = "unknown option 'degrees'"}},
   },
   ["pose.from_matrix"] = stored({
      {T {values = QUARTER_TURN}, expect = {HALF, 0, 0, HALF}},
      {T {values = {{{1, 0, 0}, {0, -1, 0}, {0, 0, -1}}}}, XYZW, expect = {{1, 0, 0, 0}}},
   }, {{T {0, 4, 4}, raises = "matrix must be [..., 3, 3], got [0, 4, 4]"}}),
   ["pose.to_homogeneous"] = {
      dtypes = DTYPES,
      cases = {{T {5, 4}, T {5, 3}}, {T {4}, T {2, 3}}, {T {4}, T {3}}, {T {0, 4}, T {3}}},
      reference = function(...)
         return with_sizes(by_rows(16, function(quat, trans)
            local rows = reference.matrix(quat)
            for i = 1, 3 do rows[i][4] = trans[i] end
            rows[4] = {0, 0, 0, 1}
            return flat(rows)
         end, ...), 4, 4)
      end,
      misuses = {{T {4}, T {4}, raises = "trans must be [..., 3], got [4]"}},
   },
   ["pose.from_homogeneous"] = {
      dtypes = DTYPES,
      cases = {{T {values = {{0, -1, 0, 1}, {1, 0, 0, 2}, {0, 0, 1, 3}}}},
         {T {values = {{0, -1, 0, 1}, {1, 0, 0, 2}, {0, 0, 1, 3}, {0, 0, 0, 1}}}}},
      reference = function() return array.of {HALF, 0, 0, HALF}, array.of {1, 2, 3} end,
      misuses = {{T {0, 3, 3}, raises = "matrix must be [..., 4, 4] or [..., 3, 4], got [0, 3, 3]"}},
   },
   ["pose.to_axis_angle"] = {
      dtypes = DTYPES,
      cases = {{T {2, 3, 4}}, {T {4}}, {T {0, 4}}},
      reference = function(quat) return by_rows(3, reference.to_axis_angle, quat) end,
      misuses = {{T {3}, raises = "quat must be [..., 4], got [3]"}},
   },
   ["pose.from_axis_angle"] = {
      dtypes = DTYPES,
      cases = {{T {2, 3, 3}}, {T {3}}, {T {0, 3}}, {T {values = {0, 0, 0}}}},
      reference = function(vector) return by_rows(4, reference.from_axis_angle, vector) end,
      misuses = {{T {4}, raises = "vector must be [..., 3], got [4]"}},
   },
   ["pose.from_euler"] = {
      dtypes = DTYPES,
      cases = {{T {2, 3, 3}, "xyz"}, {T {3}, "ZXZ"}, {T {0, 3}, "ZYX"}},
      reference = function(angles, axes)
         return by_rows(4, function(three) return reference.from_euler(three, axes) end, angles)
      end,
      misuses = {{T {3}, "xYz", raises = "got 'xYz'"}, {T {3}, "xxy", raises = "no letter twice in a row"},
         {T {3}, raises = "axes must be a string, got nil"}},
   },
   ["pose.to_euler"] = stored({
      {T {values = {1, 0, 0, 1}}, "xyz", {degrees = true}, expect = {0, 0, 90}},
      {T {values = {{1, 0, 0, 1}}}, "ZYX", XYZW, expect = {{0, 0, math.pi / 2}}},
   }, {{T {0, 4}, "xy", raises = "axes must be three of"}}),
   ["pose.to_6d"] = {
      dtypes = DTYPES,
      cases = {{T {2, 3, 4}, "rows"}, {T {4}, "columns"}, {T {0, 4}, "rows"}},
      reference = function(quat, layout)
         local function lines(q) return flat(reference.matrix(layout == "rows" and q or reference.conjugate(q))) end
         return by_rows(6, lines, quat)
      end,
      misuses = {{T {4}, raises = "layout must be rows or columns, got nil"}},
   },
   ["pose.from_6d"] = stored({
      {T {values = {0, 2, 0, -1, 0.5, 0}}, "columns", expect = {HALF, 0, 0, HALF}},
      {T {values = {{0, 2, 0, -1, 0.5, 0}}}, "rows", expect = {{HALF, 0, 0, -HALF}}},
   }, {{T {0, 3, 2}, "rows", raises = "six must be [..., 6], got [0, 3, 2]"}}),
   ["pose.read"] = {
      covered_by = "tests/pose/pose_file_test.lua",
      valid = valid_file("pose.txt", "1 0 0 0\n0 1 0 0\n0 0 1 0\n"),
   },
   ["pose.read_cloud"] = {covered_by = "tests/pose/cloud_test.lua", valid = valid_file("scan.bin", ("\0"):rep(32))},
   ["pose.write_cloud"] = {
      covered_by = "tests/pose/cloud_test.lua",
      valid = function(device)
         cloud_path = cloud_path or support.temporary "scan.ply"
         return {cloud_path, {points = vk.ones({2, 3}, {device = device})}, {ascii = true}}
      end,
   },
}
