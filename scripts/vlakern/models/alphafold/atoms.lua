-- From frames and torsion angles to atoms, and back. A residue's type counts from 1: the twenty, X, and a gap.
local vk = require "vlakern"
local amino_acids = require "vlakern.formats.amino_acids"
local geometry = require "vlakern.models.alphafold.geometry"
local residues = require "vlakern.models.alphafold.residues"

local atoms = {}

local PLACE, ATOMS = amino_acids.ATOM_PLACES, #amino_acids.ATOMS
local GLYCINE, CHIS = assert(amino_acids.LETTERS:find "G"), 4

--- One type's row of each table below. Past ATOMS, a place is in the residue before.
---@param residue alphafold.Residue
---@return table
local function describe(residue)
   local row, at = {group = {}, point = {}, towards = {}, origin = {}, exists = {1, 1, 1},
      mirror = {1, 1, 1}, quartet = {{ATOMS + PLACE.CA, ATOMS + PLACE.C, PLACE.N, PLACE.CA},
         {ATOMS + PLACE.C, PLACE.N, PLACE.CA, PLACE.C}, {PLACE.N, PLACE.CA, PLACE.C, PLACE.O}}}, {}
   for place = 1, ATOMS do row.group[place], row.point[place] = 1, {0, 0, 0, 0} end
   for _, atom in ipairs(residue) do
      local name, group, x, y, z = table.unpack(atom)
      row.group[PLACE[name]], row.point[PLACE[name]], at[name] = group + 1, {x, y, z, 1}, {x, y, z}
   end
   -- A group's x runs along its bond, from its parent's origin to its own.
   local function frame(origin, towards)
      table.insert(row.origin, origin or {0, 0, 0})
      table.insert(row.towards, towards or {0, 0, 0})
   end
   frame(at.C, at.N and {-at.N[1], -at.N[2], -at.N[3]})
   local chain = {"N", "CA"}
   for name in residue.chain:gmatch "%S+" do chain[#chain + 1] = name end
   for chi = 1, CHIS do
      local exists, quartet = chain[chi + 3] ~= nil, {}
      for i = 1, 4 do quartet[i] = exists and PLACE[chain[chi + i - 1]] or 1 end
      row.quartet[3 + chi], row.exists[3 + chi] = quartet, exists and 1 or 0
      row.mirror[3 + chi] = residue.periodic == chi and -1 or 1
      frame(exists and at[chain[chi + 2]], chi == 1 and at.N or {-1, 0, 0})
   end
   return row
end

---@class alphafold.Chemistry tables with a row for each type
---@field group vlakern.Tensor [37]: each atom's frame, of the backbone's, ψ's and the four χ's
---@field point vlakern.Tensor [37, 4]: its place there and a 1, or zeros
---@field frame vlakern.Tensor [5, 4, 4]: each group's frame in its parent's, at an angle of 0
---@field quartet vlakern.Tensor [7, 4]: the atoms of pre-ω, φ, ψ and each χ
---@field exists vlakern.Tensor [7]
---@field mirror vlakern.Tensor [7]: -1 where a half turn leaves the residue as it was

---@param place {dtype: string, device: string}
---@return alphafold.Chemistry
function atoms.chemistry(place)
   local columns = {}
   for kind, letter in (amino_acids.LETTERS .. "X-"):gmatch "()(.)" do
      for key, value in pairs(describe(residues[letter] or {chain = ""})) do
         columns[key] = columns[key] or {}
         columns[key][kind] = value
      end
   end
   local wide, whole = {dtype = "float64", device = "cpu"}, {dtype = "int64", device = place.device}
   local origin = vk.tensor(columns.origin, wide)
   local frame = vk.eye(4, wide):expand {#origin, 1 + CHIS, 4, 4}:clone()
   frame[{{}, {}, {1, 3}, {1, 3}}] = geometry.axes(origin, vk.tensor(columns.towards, wide)):transpose(-2, -1)
   frame[{{}, {}, {1, 3}, 4}] = origin
   return {group = vk.tensor(columns.group, whole):keep(), quartet = vk.tensor(columns.quartet, whole):keep(),
      point = vk.tensor(columns.point, place):keep(), exists = vk.tensor(columns.exists, place):keep(),
      mirror = vk.tensor(columns.mirror, place):keep(), frame = frame:to(place):keep()}
end

--- x[i][index[i][j]], for x of [residues, count, ...] and an index of [residues, chosen].
---@param x vlakern.Tensor
---@param index vlakern.Tensor
---@return vlakern.Tensor
local function pick(x, index)
   local rows = x:reshape {#x, x:size(2), -1}
   local shape = x:shape()
   shape[2] = index:size(2)
   return rows:gather(2, index:unsqueeze(3):expand {-1, -1, rows:size(3)}):reshape(shape)
end

--- Algorithms 24 and 25.
---@param chemistry alphafold.Chemistry
---@param types vlakern.Tensor [residues]
---@param backbone vlakern.Tensor [residues, 4, 4]
---@param torsions vlakern.Tensor [residues, 7, 2]: sines and cosines, of which ψ's and the χ's place atoms
---@return vlakern.Tensor positions [residues, 37, 3], 0 for an atom that the residue lacks
---@return vlakern.Tensor mask [residues, 37]
function atoms.place(chemistry, types, backbone, torsions)
   local sine, cosine = torsions:narrow(2, 3, 1 + CHIS):unsqueeze(-1):unbind(3)
   local x, y, z, origin = chemistry.frame[types]:unbind(-1)
   local turned = vk.stack({x, y * cosine + z * sine, z * cosine - y * sine, origin}, -1)
   local frames = {backbone}
   for group = 1, 1 + CHIS do frames[group + 1] = frames[group <= 2 and 1 or group]:matmul(turned:select(2, group)) end
   local points = chemistry.point[types]
   local own = pick(vk.stack(frames, 2):narrow(3, 1, 3), chemistry.group[types])
   return (own * points:unsqueeze(3)):sum(-1), points:select(-1, 4)
end

--- Measures pre-ω, φ, ψ and the χ's. A missing atom counts as lying at the origin, as it does in training.
---@param chemistry alphafold.Chemistry
---@param types vlakern.Tensor [residues]
---@param positions vlakern.Tensor [residues, 37, 3]
---@param mask vlakern.Tensor [residues, 37]
---@return vlakern.Tensor torsions [residues, 7, 2]: sines and cosines
---@return vlakern.Tensor mask [residues, 7]
function atoms.measure(chemistry, types, positions, mask)
   local own = vk.cat({positions, mask:unsqueeze(3)}, 3)
   local with_previous = vk.cat({own, own:pad {0, 0, 0, 0, 1, 0}:narrow(1, 1, #own)}, 2)
   local quartets = pick(with_previous, chemistry.quartet[types]:flatten(2)):unflatten(2, {-1, 4})
   local a, b, c, d = quartets:narrow(-1, 1, 3):unbind(3)
   local _, cosine, sine = (geometry.axes(c - b, a - c) * (d - c):unsqueeze(-2)):sum(-1):unbind(-1)
   local torsions = geometry.unit(vk.stack({sine, cosine}, -1))
   -- ψ is measured on O, which lies opposite the next N.
   torsions:select(2, 3):neg_()
   return torsions, quartets:select(-1, 4):amin(3) * chemistry.exists[types]
end

--- Each residue's CB, or for glycine its CA, out of positions or a mask.
---@param types vlakern.Tensor
---@param x vlakern.Tensor [residues, 37, ...]
---@return vlakern.Tensor
function atoms.pseudo_beta(types, x)
   return pick(x, vk.where(types:eq(GLYCINE), PLACE.CA, PLACE.CB):unsqueeze(2)):squeeze(2)
end

return atoms
