-- The plain ops that need no kernel of their own.
require "vlakern.ops.shapes"
require "vlakern.ops.selection"
require "vlakern.ops.algebra"
require "vlakern.ops.einsum"
