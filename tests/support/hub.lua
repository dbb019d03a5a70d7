-- Trained models from Hugging Face's hub. Each file is downloaded once, into the build folder.
local support = require "tests.support"

local hub = {}

-- curl's statuses for a host that cannot be found or reached, for a refusal, and for a transfer that broke off.
local UNREACHABLE = {[5] = true, [6] = true, [7] = true, [18] = true, [22] = true, [28] = true, [35] = true,
   [52] = true, [56] = true, [60] = true, [92] = true}

local function download(model, name, path)
   -- Test files run side by side, and none may see half a file.
   local draft = support.output {"mktemp", path .. ".XXXXXX"}:gsub("\n$", "")
   local result = support.run {"curl", "--silent", "--show-error", "--fail", "--location", "--connect-timeout", "20",
      "--speed-time", "120", "--output", draft, ("https://huggingface.co/%s/resolve/main/%s"):format(model, name)}
   if result.status == 0 then return assert(os.rename(draft, path)) end
   os.remove(draft)
   assert(UNREACHABLE[result.status], result.stderr)
   support.skip(("%s cannot be downloaded: %s"):format(model, result.stderr:match "[^\n]*"))
end

-- The folder of a model such as "facebook/esm2_t6_8M_UR50D", with these files: by default, its config and weights.
-- Offline, the test is skipped.
function hub.folder(model, names)
   local folder = support.output {"realpath", support.build}:gsub("\n$", "") .. "/hub/" .. model
   support.output {"mkdir", "-p", folder}
   for _, name in ipairs(names or {"config.json", "model.safetensors"}) do
      local file <close> = io.open(folder .. "/" .. name)
      if not file then download(model, name, folder .. "/" .. name) end
   end
   return folder
end

return hub
