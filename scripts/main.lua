#!/usr/bin/env lua5.4
-- The installed `vlakern` command. `cmake --install` may have put it under a prefix that Lua does not search.
local prefix = (arg[0]:match "^(.*/)" or "") .. ".."
if package.searchpath("vlakern.core", prefix .. "/lib/lua/5.4/?.so") then
   package.path = ("%s/share/lua/5.4/?.lua;%s/share/lua/5.4/?/init.lua;%s"):format(prefix, prefix, package.path)
   package.cpath = prefix .. "/lib/lua/5.4/?.so;" .. package.cpath
end

local USAGE = [=[
Usage: vlakern COMMAND [ARGUMENTS]

  fold        AlphaFold 2, from an alignment to a structure
  esm         ESM-2, from sequences to embeddings, contacts and scores
  evoformer   AlphaFold's Evoformer, from an alignment to contacts
  gat         graph attention networks
  pose        rigid transforms of point clouds
  repl        Lua's prompt, or a script, with vk loaded

Each has --help. vlakern --version describes the build and the devices.]=]

require("vlakern.internal").guard_output "vlakern"
local name = table.remove(arg, 1)
if name == "fold" or name == "esm" or name == "evoformer" or name == "gat" or name == "pose" then
   local spec = require("vlakern.commands." .. name)
   spec.name = "vlakern " .. name
   require("vlakern.command").main(spec)
elseif name == "repl" then
   require "vlakern.prompt"(arg)
elseif name == "--version" then
   print(require("vlakern").info())
elseif name == "--help" or name == "-h" then
   print(USAGE)
else
   io.stderr:write(name and ("vlakern: there is no command '%s' (see --help)"):format(name) or USAGE, "\n")
   os.exit(2)
end
