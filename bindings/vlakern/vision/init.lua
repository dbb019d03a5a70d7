-- The part of vk.nn that is for images and signals.
require "vlakern.vision.convolution"
require "vlakern.vision.pooling"
require "vlakern.vision.group_norm"
require "vlakern.vision.resize"
