-- vk.info.
local vk = require "vlakern.core" ---@class vlakern
local internal = require "vlakern.internal"

---@class vlakern.Info
---@field version string
---@field build string the build type, the C compiler and the BLAS
---@field cuda string? the CUDA version and the architectures compiled for; nil in a build for the CPU only
---@field default_device string
---@field devices table<string, string> each device's description, or why it cannot be used

local Info = {__name = "vlakern.Info"}

---@param info vlakern.Info
---@return string
function Info.__tostring(info)
   local lines = {("vlakern %s on %s"):format(info.version, _VERSION),
      ("build:   %s; %s"):format(info.build, info.cuda or "no CUDA"), "default: " .. info.default_device}
   for _, device in ipairs {"cpu", "cuda"} do
      lines[#lines + 1] = ("%-8s %s"):format(device .. ":", info.devices[device])
   end
   return table.concat(lines, "\n")
end

--- Describes the build and the devices, in a table that prints as a few lines. Where there is no GPU, it says why.
--- ```lua
--- print(vk.info())
--- ```
---@return vlakern.Info
function vk.info()
   local build, cuda = internal.build()
   local devices = {}
   for _, device in ipairs {"cpu", "cuda"} do
      local _, description = pcall(vk.device_name, device)
      devices[device] = description:gsub("^.-vlakern%.device_name: ", ""):gsub("^cuda is ", "")
   end
   return setmetatable({version = vk.version, build = build, cuda = cuda, default_device = vk.default_device(),
      devices = devices}, Info)
end
