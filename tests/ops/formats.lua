local vk = require "vlakern"
local support = require "tests.support"

return {
   on_note = {covered_by = "tests/formats/load_test.lua", valid = function() return nil end},
   load = {
      covered_by = "tests/formats/load_test.lua",
      valid = function(device) return "tests/data/files/stored.npz", {device = device} end,
   },
   read_image = {
      covered_by = "tests/formats/image_test.lua",
      valid = function(device) return "tests/data/images/colour.jpg", {dtype = "float32", device = device} end,
   },
   save = {
      covered_by = "tests/formats/save_test.lua",
      valid = function(device) return support.temporary "a.npz", {x = vk.ones({2}, {device = device})} end,
   },
}
