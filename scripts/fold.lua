dofile((arg[0]:match "^(.*/)" or "") .. "launcher.lua")
local spec = require "vlakern.commands.fold"
require("vlakern.command").main(spec)
