local lu = require "luaunit"
local vk = require "vlakern"
local shell = require "tests.support.shell"
local support = require "tests.support"

local tests = {}

local DARK, MIDDLE, BRIGHT, RED = {40, 10, 80}, {30, 145, 140}, {250, 230, 40}, {235, 40, 60}
-- Starting CUDA would take most of each process's time.
local ON_CPU = {env = {VLAKERN_DEVICE = "cpu"}}

local function drawn(arguments)
   local result = support.script(('local vk = require "vlakern"; vk.show(%s)'):format(arguments), ON_CPU)
   lu.assertEquals(result.stderr, "")
   return result.stdout
end

-- The width, the height, and a function for a pixel's colour. gzip inflates the pixels, and then misses its checksum.
local function decoded(path)
   local png, chunks, position = support.read(path), {}, 9
   lu.assertEquals(png:sub(1, 8), "\x89PNG\r\n\x1A\n")
   while position <= #png do
      local length, kind = (">I4c4"):unpack(png, position)
      chunks[kind] = (chunks[kind] or "") .. png:sub(position + 8, position + 7 + length)
      position = position + 12 + length
   end
   local width, height = (">I4I4"):unpack(chunks.IHDR)
   local gzipped = "\x1F\x8B\8" .. ("\0"):rep(7) .. chunks.IDAT:sub(3) .. "\0\0\0\0"
   local rows = support.run {"gzip", "-d", stdin = gzipped}.stdout
   lu.assertEquals(#rows, (width + 1) * height)
   return width, height, function(row, column)
      local start = (row - 1) * (width + 1) + 1
      lu.assertEquals(rows:byte(start), 0, "the row is filtered")
      local level = rows:byte(start + column)
      return {chunks.PLTE:byte(3 * level + 1, 3 * level + 3)}
   end
end

support.on_devices(tests, "png_holds_every_element", function(device)
   local path = support.temporary "map.png"
   vk.show(vk.tensor({{1, 0 / 0}, {2, 1 / 0}, {3, -1 / 0}, {1, 1}}, {device = device}):transpose(1, 2), path)
   local width, height, pixel = decoded(path)
   lu.assertEquals({width, height}, {512, 256})
   lu.assertEquals({pixel(128, 128), pixel(1, 129), pixel(1, 257)}, {DARK, MIDDLE, BRIGHT})
   lu.assertEquals({pixel(129, 1), pixel(256, 129), pixel(256, 257)}, {RED, BRIGHT, DARK})
end)

function tests.test_png_with_a_fixed_scale()
   local path = support.temporary "map.png"
   vk.show(vk.full({1, 600, 700}, 5), path, {min = 0, max = 10})
   local width, height, pixel = decoded(path)
   lu.assertEquals({width, height, pixel(600, 700)}, {700, 600, MIDDLE})
end

function tests.test_plain_text()
   lu.assertEquals(drawn "vk.tensor {{0, 5}, {0 / 0, 9}}", "  ++\n??@@\n[2, 2]  0 [ .:-=+*#%@] 9, ? is NaN\n")
   lu.assertEquals(drawn "vk.tensor({true, false}, {dtype = 'bool'})", "@@  \n[1, 2]  0 [ .:-=+*#%@] 1\n")
   lu.assertEquals(drawn "vk.tensor({-1e308, 1e308}, {dtype = 'float64'})":sub(1, 5), "  @@\n")
   lu.assertEquals(drawn "vk.full({2}, 7)", "    \n[1, 2]  7 [ .:-=+*#%@] 7\n")
end

function tests.test_cells_are_averaged_to_fit()
   lu.assertEquals(drawn "vk.tensor {0, 2, 4, 6, 10}, {width = 6}",
      "  ==@@\n[1, 5]  1 [ .:-=+*#%@] 10, each cell the mean of 1 x 2\n")
end

function tests.test_a_terminal_gets_colour_and_is_not_overrun()
   local source = ('package.path, package.cpath = %q, %q; local vk = require "vlakern"; vk.show(vk.eye(100))'):format(
      package.path, package.cpath)
   local screen = support.output {"script", "-qec", "stty cols 30 rows 40; " .. shell.join {support.lua, "-e", source},
      "/dev/null", env = {NO_COLOR = false, VLAKERN_DEVICE = "cpu"}}
   local first_line = screen:match "^[^\n]*"
   lu.assertStrContains(first_line, "\27[38;2;250;230;40;48;2;40;10;80m▀\27[38;2;40;10;80;48;2;250;230;40m▀")
   lu.assertEquals(select(2, first_line:gsub("▀", "")), 25)
end

function tests.test_misuses()
   local t = vk.eye(2)
   support.assert_raises("must be a matrix or a vector with some elements, got [2, 2, 2]", vk.show, vk.ones {2, 2, 2})
   support.assert_raises("got [0, 2]", vk.show, vk.ones {0, 2})
   support.assert_raises("must end in .png", vk.show, t, support.temporary "map.jpg")
   support.assert_raises("No such file", vk.show, t, support.temporary "missing/map.png")
   support.assert_raises("min must be below max", vk.show, t, {min = 1, max = 1})
   support.assert_raises("max must be finite", vk.show, t, {max = 1 / 0})
end

return tests
