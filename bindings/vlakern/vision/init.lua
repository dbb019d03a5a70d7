-- The ops of vk.nn for images that are formulas of others.
require "vlakern.vision.group_norm"
require "vlakern.vision.resize"
