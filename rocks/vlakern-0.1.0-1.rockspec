rockspec_format = "3.0"
package = "vlakern"
version = "0.1.0-1"
-- ./run rock puts this archive into the source rock. ./run publish writes a copy with a repository in its place.
source = {url = "file://vlakern-0.1.0.tar.gz", dir = "vlakern-0.1.0"}
description = {
   summary = "Tensors and fused CUDA kernels for running trained models",
   detailed = "It needs CMake, pkg-config, OpenBLAS, Jansson, libzip, libpng, TurboJPEG and zlib. "
      .. "CUDA is used where CMake finds it.",
   license = "MIT",
}
supported_platforms = {"linux"}
dependencies = {"lua >= 5.4, < 5.5", "argparse >= 0.6"}
-- LuaRocks' own "cmake" type sets no build type and compiles on one core.
build = {
   type = "command",
   build_command = [[cmake -S . -B build/luarocks -DCMAKE_BUILD_TYPE=Release -DVLAKERN_CUDA="${VLAKERN_CUDA:-ON}" \
      -DVLAKERN_CUDA_ARCHITECTURES="${VLAKERN_CUDA_ARCHITECTURES:-}" \
      -DLUA_INCLUDE_DIR="$(LUA_INCDIR)" -DCMAKE_INSTALL_PREFIX="$(PREFIX)" -DCMAKE_INSTALL_LIBDIR="$(LIBDIR)/vlakern" \
      -DVLAKERN_INSTALL_CMODDIR="$(LIBDIR)" -DVLAKERN_INSTALL_LMODDIR="$(LUADIR)" \
      && cmake --build build/luarocks --parallel `nproc`]],
   install_command = "cmake --install build/luarocks --component Runtime",
   copy_directories = {"docs"},
}
