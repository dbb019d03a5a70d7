dofile((arg[0]:match "^(.*/)" or "") .. "launcher.lua")
require("vlakern.command").main(require "vlakern.commands.esm")
