-- vk.pose. C supplies `transform`; these modules add the rest.
require "vlakern.pose.algebra"
require "vlakern.pose.cloud"
require "vlakern.pose.euler"
require "vlakern.pose.forms"
require "vlakern.pose.pose_file"
