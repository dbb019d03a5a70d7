-- The tools for making code fast: measuring it, capturing it, and writing kernels for it.
local vk = require "vlakern.core"
local check = require "vlakern.check"

for _, tool in ipairs {"bench", "capture", "check", "fuse", "kernel", "profile"} do
   require("vlakern.workbench." .. tool)
   vk[tool] = check.named("vlakern." .. tool, vk[tool])
end
