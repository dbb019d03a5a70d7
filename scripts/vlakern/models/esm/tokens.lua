-- ESM-2's alphabet: sequences as rows of tokens, and rows as batches.
local vk = require "vlakern"
local check = require "vlakern.check"

local tokens = {}

local BATCH_TOKENS = 8192
-- A row joins a batch only if it fills this much of its line.
local LEAST_FILL = 0.75

tokens.NAMES = {"<cls>", "<pad>", "<eos>", "<unk>", "L", "A", "G", "V", "S", "E", "R", "T", "I", "D", "P", "K", "Q",
   "N", "F", "Y", "M", "H", "W", "C", "X", "B", "U", "Z", "O", ".", "-", "<null_1>", "<mask>"}

--- Each token's place in NAMES.
---@type table<string, integer>
tokens.ID = {}
for id, name in ipairs(tokens.NAMES) do tokens.ID[name] = id end

local function as_byte(name) return string.char(tokens.ID[name]) end
local CLS, PAD, EOS, UNKNOWN = as_byte "<cls>", as_byte "<pad>", as_byte "<eos>", as_byte "<unk>"
tokens.MASK = as_byte "<mask>"

-- J, which is I or L, is the one letter with no token.
local TOKEN_OF_LETTER = {J = UNKNOWN, j = UNKNOWN}
for name in pairs(tokens.ID) do
   if name:find "^[A-Z]$" then
      TOKEN_OF_LETTER[name], TOKEN_OF_LETTER[string.char(name:byte() + 32)] = as_byte(name), as_byte(name)
   end
end

--- The token of a residue's letter, in either case.
---@param letter string
---@return integer
function tokens.of_letter(letter) return TOKEN_OF_LETTER[letter]:byte() end

--- A row has a byte for each token: <cls>, one for each letter or "<mask>", and <eos>. As a list, a large batch would
--- keep the card waiting for milliseconds.
---@param sequence string
---@param name string for messages
---@return string
function tokens.encode(sequence, name)
   if check.type(name, sequence, "string") == "" then check.fail("%s is empty", name) end
   local at, other = sequence:gsub("<mask>", "X"):match "^[A-Za-z]*()(.?[\128-\191]*)"
   if other ~= "" then check.fail("%s has %s at %d, which is not a residue", name, check.describe(other), at) end
   return CLS .. sequence:gsub("<mask>", tokens.MASK):gsub(".", TOKEN_OF_LETTER) .. EOS
end

---@param rows string[]
---@param device string
---@return vlakern.Tensor ids [rows, longest]
---@return boolean is_padded
function tokens.padded(rows, device)
   local longest, lines, is_padded = 0, {}, false
   for _, row in ipairs(rows) do longest = math.max(longest, #row) end
   for i, row in ipairs(rows) do lines[i], is_padded = row .. PAD:rep(longest - #row), is_padded or #row < longest end
   return vk.from_bytes(table.concat(lines), {#rows, longest}, {dtype = "uint8", device = device}), is_padded
end

--- The longest come first, so that a lack of memory shows at once.
---@param lengths integer[] in tokens
---@param most integer? tokens in a batch
---@return integer[][] # the places of each batch's rows
function tokens.batches(lengths, most)
   most = check.count("batch_tokens", most or BATCH_TOKENS, 1)
   local order, batches = {}, {}
   for place = 1, #lengths do order[place] = place end
   table.sort(order, function(a, b) return lengths[a] > lengths[b] or lengths[a] == lengths[b] and a < b end)
   for _, place in ipairs(order) do
      local last = batches[#batches]
      if last and (#last + 1) * lengths[last[1]] <= most and lengths[place] >= LEAST_FILL * lengths[last[1]] then
         last[#last + 1] = place
      else
         batches[#batches + 1] = {place}
      end
   end
   return batches
end

return tokens
