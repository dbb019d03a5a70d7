-- The library's motions, under the name that they were released with.
local check = require "vlakern.check"
local motion = require "vlakern.pose.motion"

local frames = {}
for name, make in pairs(motion) do frames[name] = make end

return check.publish(frames, "vlakern.models.pose")
