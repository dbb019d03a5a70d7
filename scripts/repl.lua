dofile((arg[0]:match "^(.*/)" or "") .. "launcher.lua")
require "vlakern.prompt"(arg)
