-- The tools for making code fast: measuring it, capturing it, and writing kernels for it.
require "vlakern.workbench.bench"
require "vlakern.workbench.capture"
require "vlakern.workbench.check"
require "vlakern.workbench.fuse"
require "vlakern.workbench.kernel"
require "vlakern.workbench.profile"
