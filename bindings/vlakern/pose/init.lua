-- vk.pose. C supplies `transform`; these modules add the rest.
local vk = require "vlakern.core"
local check = require "vlakern.check"

local transform = vk.pose.transform

require "vlakern.pose.algebra"
require "vlakern.formats.cloud"
require "vlakern.pose.euler"
require "vlakern.pose.forms"
require "vlakern.formats.pose_file"

check.publish(vk.pose, "vlakern.pose").transform = transform
