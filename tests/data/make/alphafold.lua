-- Cuts tests/data/alphafold/ out of the cases in VLAKERN_CASES: ./run repl tests/data/make/alphafold.lua
local vk = require "vlakern"

local from, to = assert(os.getenv "VLAKERN_CASES") .. "/fold/", "tests/data/alphafold/"

for _, name in ipairs {"monomer.npz", "multimer.npz", "letters.a3m", "multimer.a3m"} do
   assert(io.open(to .. name, "wb")):write(assert(io.open(from .. name, "rb")):read "a"):close()
end
for _, name in ipairs {"letters", "multimer"} do
   local kept = {}
   for key, t in pairs(vk.load(from .. name .. ".expected.safetensors", {device = "cpu"})) do
      if not key:find "^pass" or key:find "^pass0" and t:numel() < 5000 then kept[key] = t end
   end
   vk.save(to .. name .. ".expected.safetensors", kept)
end
