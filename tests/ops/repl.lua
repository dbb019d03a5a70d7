local vk = require "vlakern"

return {
   help = {covered_by = "tests/repl/help_test.lua"},
   info = {covered_by = "tests/repl/help_test.lua"},
   show = {
      covered_by = "tests/repl/show_test.lua",
      valid = function(device) return vk.eye(3, {device = device}), nil, {min = 0, max = 1, width = 20} end,
   },
}
