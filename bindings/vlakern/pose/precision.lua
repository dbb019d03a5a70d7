-- When coordinates need float64. Lengths are taken to be metres, and half a millimetre is the most that may be lost.
local precision = {}

precision.DTYPES = {"float32", "float64"}
precision.TOLERANCE = 5e-4
--- From here on, float32's values are a millimetre apart or more.
precision.FAR = 8192

--- Whether rounding to float32 moves no value by more than the tolerance.
---@param t vlakern.Tensor
---@return boolean
function precision.fits_float32(t)
   return not (t - t:to "float32"):abs():gt(precision.TOLERANCE):any():item()
end

return precision
