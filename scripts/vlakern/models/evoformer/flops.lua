-- The floating-point operations in one block's products.

--- The total, and each sublayer's share by name. Column attention is the main stack's.
---@param widths evoformer.Widths
---@param sequences integer
---@param residues integer
---@return number, table<string, number>
return function(widths, sequences, residues)
   local c_m, c_z, outer, triangle = widths.c_m, widths.c_z, widths.outer, widths.triangle
   local cells, pairs_count = 1.0 * sequences * residues, 1.0 * residues * residues
   local function attention(rows, length, width, hidden) return rows * hidden * (10 * width + 4 * length) end
   local multiplication = 2 * pairs_count * (5 * c_z * triangle + c_z * c_z + residues * triangle)
   local triangle_attention = attention(pairs_count, residues, c_z, widths.pair_heads * widths.pair_head_width)
      + 2 * pairs_count * c_z * widths.pair_heads
   local shares = {
      msa_att_row = attention(cells, residues, c_m, c_m) + 2 * pairs_count * c_z * widths.msa_heads,
      msa_att_col = attention(cells, sequences, c_m, c_m),
      msa_transition = 16 * cells * c_m * c_m,
      outer_product_mean = 4 * cells * c_m * outer + 2 * pairs_count * outer * outer * (sequences + c_z),
      tri_mul_out = multiplication,
      tri_mul_in = multiplication,
      tri_att_start = triangle_attention,
      tri_att_end = triangle_attention,
      pair_transition = 16 * pairs_count * c_z * c_z,
   }
   local total = 0
   for _, share in pairs(shares) do total = total + share end
   return total, shares
end
