-- Reading one chain's alignment: A3M, A2M, aligned FASTA and Stockholm all become A3M rows.
require "vlakern"
local a3m = require "vlakern.formats.a3m"
local check = require "vlakern.check"
local read_sequences = require "vlakern.formats.sequences"

local alignment = {}

---@class vlakern.Alignment
---@field rows string[] the distinct sequences in file order, as A3M rows; the first is the query
---@field duplicates integer how many sequences were dropped as repeats

--- Reads an alignment in A3M, A2M, aligned FASTA, Stockholm or Boltz's CSV, or a single sequence. The first sequence is
--- the query. Of sequences that are equal but for their insertions, the first is kept.
--- ```lua fragment
--- local alignment = require("vlakern.formats.alignment").read "protein.a3m"
--- print(#alignment.rows, alignment.rows[1])
--- ```
---@param path string
---@return vlakern.Alignment
function alignment.read(path)
   local file = read_sequences(path)
   a3m.refuse_complex(file, "this model takes one chain")
   return a3m.distinct_rows(file)
end

return check.publish(alignment, "vlakern.formats.alignment")
