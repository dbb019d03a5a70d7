dofile((arg[0]:match "^(.*/)" or "") .. "launcher.lua")
local spec = require "vlakern.commands.pose"
require("vlakern.command").main(spec)
