-- Variants such as "A24G" and "A24G:K30R", checked against their sequence.
local check = require "vlakern.check"
local tokens = require "vlakern.models.esm.tokens"

local substitutions = {}

---@class vlakern.Substitution
---@field site integer counted from 1
---@field old integer a token
---@field new integer

---@param text string
---@param row string
---@return vlakern.Substitution
local function parse_one(text, row)
   local old, digits, new = text:match "^([A-Za-z])(%d+)([A-Za-z])$"
   if not old then check.fail("%s is not a substitution such as A24G", check.describe(text)) end
   local site = tonumber(digits)
   if site < 1 or site > #row - 2 then
      check.fail("%s lies outside the sequence, whose residues count from 1 to %d", check.describe(text), #row - 2)
   end
   if row:byte(site + 1) ~= tokens.of_letter(old) then
      check.fail("%s does not fit the sequence, whose residue %d is %s, counted from 1", check.describe(text), site,
         tokens.NAMES[row:byte(site + 1)])
   end
   return {site = site, old = row:byte(site + 1), new = tokens.of_letter(new)}
end

---@param variant string
---@param row string
---@return vlakern.Substitution[] changes
---@return integer[] sites in order
local function parse(variant, row)
   local changes, sites = {}, {}
   for text in (variant .. ":"):gmatch "(.-):" do
      changes[#changes + 1] = parse_one(text, row)
      sites[#changes] = changes[#changes].site
   end
   table.sort(sites)
   for i = 2, #sites do
      if sites[i] == sites[i - 1] then check.fail("%s changes residue %d twice", check.describe(variant), sites[i]) end
   end
   return changes, sites
end

--- The variants, grouped by the sites that they change. A group has each one's changes under its place in the list.
---@param variants string[]
---@param row string the sequence's tokens
---@return {sites: integer[], changes: table<integer, vlakern.Substitution[]>}[]
function substitutions.by_sites(variants, row)
   local groups, group_of = {}, {}
   for place, variant in ipairs(check.type("variants", variants, "table")) do
      local changes, sites = parse(check.type("variant " .. place, variant, "string"), row)
      local key = table.concat(sites, " ")
      if not group_of[key] then
         group_of[key] = {sites = sites, changes = {}}
         groups[#groups + 1] = group_of[key]
      end
      group_of[key].changes[place] = changes
   end
   return groups
end

--- The row with <mask> at these sites.
---@param row string
---@param sites integer[]
---@return string
function substitutions.masked(row, sites)
   for _, site in ipairs(sites) do row = row:sub(1, site) .. tokens.MASK .. row:sub(site + 2) end
   return row
end

return substitutions
