-- vlakern: tensors on the CPU and on CUDA. Each of these modules adds its functions to the table that C made.
local vk = require "vlakern.core"

require "vlakern.internal"
require "vlakern.scope"
require "vlakern.ops"
require "vlakern.nn"
require "vlakern.vision"
require "vlakern.formats"
require "vlakern.formats.image"
require "vlakern.graph"
require "vlakern.points"
require "vlakern.pose"
require "vlakern.repl"
require "vlakern.workbench"

return vk
