local array = require "tests.support.array"
local record = require "tests.support.record"
local support = require "tests.support"
local with_answers = require "tests.support.answers"
local T = record.input

local NO_ROWS = array.new({0, 2}, error)

return {
   ["points.farthest"] = {
      dtypes = support.floats,
      result = "int64",
      cases = with_answers("points.farthest", {{T {0, 5, 3}, 2, expect = NO_ROWS}}),
      misuses = {
         {T {0, 3}, 1, raises = "points must hold a point"},
         {T {3}, 1, raises = "points must be [..., count, width], got [3]"},
         {T {4, 3}, 0, raises = "samples must be at least 1"},
         {T {4, 3}, 2, {start = 0}, raises = "start must be from 1 to 4, got 0"},
      },
   },
   ["points.knn"] = {
      dtypes = support.floats,
      result = function() return "int64" end,
      cases = with_answers("points.knn", {{T {5, 3}, T {0, 3}, 2, expect_each = {NO_ROWS, NO_ROWS}}}),
      misuses = {
         {T {4, 3}, T {2, 3}, 5, raises = "k must be at most the 4 points to choose from, got 5"},
         {T {4, 3}, nil, 4, raises = "k must be at most the 3 points"},
         {T {2, 4, 3}, T {4, 3}, 1, raises = "queries must be [2, queries, 3], got [4, 3]"},
         {T {4, 3, dtype = "int64"}, nil, 1, raises = "points must have a floating type"},
      },
   },
   ["points.ball_query"] = {
      dtypes = support.floats,
      result = function() return "int64", "bool" end,
      cases = with_answers("points.ball_query", {
         {T {5, 3}, T {0, 3}, 1, 2, expect_each = {NO_ROWS, NO_ROWS}},
         -- A point at the radius is outside, and there are more places than points.
         {T {values = {{2}, {1}}}, T {values = {{0}}}, 2, 3, expect_each = {{{2, 2, 2}}, {{1, 0, 0}}}},
      }),
      misuses = {
         {T {4, 3}, nil, -1, 2, raises = "radius must be from 0"},
         {T {4, 3}, T {2, 2}, 1, 2, raises = "queries must be [queries, 3], got [2, 2]"},
      },
   },
}
