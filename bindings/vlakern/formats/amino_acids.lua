-- The names of amino acids and their heavy atoms, in AlphaFold's order.

local amino_acids = {}

--- A residue's type is its place here; any other letter is type 21, X.
amino_acids.LETTERS = "ARNDCQEGHILKMFPSTWYV"

amino_acids.NAMES = {"ALA", "ARG", "ASN", "ASP", "CYS", "GLN", "GLU", "GLY", "HIS", "ILE", "LEU", "LYS", "MET", "PHE",
   "PRO", "SER", "THR", "TRP", "TYR", "VAL", "UNK"}

--- The second axis of positions [residues, 37, 3], which AlphaFold calls atom37.
amino_acids.ATOMS = {"N", "CA", "C", "CB", "O", "CG", "CG1", "CG2", "OG", "OG1", "SG", "CD", "CD1", "CD2", "ND1", "ND2",
   "OD1", "OD2", "SD", "CE", "CE1", "CE2", "CE3", "NE", "NE1", "NE2", "OE1", "OE2", "CH2", "NH1", "NH2", "OH", "CZ",
   "CZ2", "CZ3", "NZ", "OXT"}

--- Each atom's place in ATOMS, by name.
---@type table<string, integer>
amino_acids.ATOM_PLACES = {}
for place, name in ipairs(amino_acids.ATOMS) do amino_acids.ATOM_PLACES[name] = place end

return amino_acids
