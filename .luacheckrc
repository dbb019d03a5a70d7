std = "lua54"
max_line_length = 120
-- Declarations of C functions have no bodies.
files["bindings/vlakern/api"] = {unused = false}
