return {wrap = {covered_by = "tests/hosts/hosts_test.lua"}}
