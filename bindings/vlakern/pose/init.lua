-- vk.pose. C supplies the transform and the rotation tools; these modules add the readers and the writer.
local vk = require "vlakern.core"
local check = require "vlakern.check"

require "vlakern.formats.cloud"
require "vlakern.formats.pose_file"

check.publish(vk.pose, "vlakern.pose", {"read", "read_cloud", "write_cloud"})
