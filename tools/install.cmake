# What `cmake --install` installs. The component Runtime is what Lua users need, and all that a rock holds.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(VLAKERN_INSTALL_CMODDIR lib/lua/5.4 CACHE STRING "Where Lua finds C modules")
set(VLAKERN_INSTALL_LMODDIR share/lua/5.4 CACHE STRING "Where Lua finds Lua modules")

# Each library finds the next by a relative path, so an installed tree can be moved.
cmake_path(ABSOLUTE_PATH VLAKERN_INSTALL_CMODDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE module_folder)
file(RELATIVE_PATH library_from_module ${module_folder}/vlakern ${CMAKE_INSTALL_FULL_LIBDIR})
add_lua_module(installed_core to_install)
set_target_properties(installed_core PROPERTIES INSTALL_RPATH "$ORIGIN/${library_from_module}")
# Otherwise CMake leaves room for the installed run path with empty entries, and those mean the current folder.
set_target_properties(vlakern installed_core PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

# Programs that were linked against 0.1.0 load the link libvlakern.so, so that is in Runtime too.
install(TARGETS vlakern EXPORT vlakern LIBRARY COMPONENT Runtime INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
# LuaRocks moves a rock's files one by one, and stops at a symbolic link whose target has gone. It gets a hard link.
install(CODE "set(folder [[${CMAKE_INSTALL_LIBDIR}]])" COMPONENT Runtime)
install(CODE [[
  if(CMAKE_INSTALL_COMPONENT STREQUAL "Runtime")
    cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
    set(folder "$ENV{DESTDIR}${folder}")
    file(REMOVE "${folder}/libvlakern.so")
    file(CREATE_LINK "${folder}/$<TARGET_FILE_NAME:vlakern>" "${folder}/libvlakern.so" COPY_ON_ERROR)
  endif()]] COMPONENT Runtime)
if(TARGET vlakern_cuda)
  set_target_properties(vlakern_cuda PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS vlakern_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT Runtime)
endif()
if(TARGET ranks)
  set_target_properties(ranks PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ranks LIBRARY DESTINATION ${VLAKERN_INSTALL_CMODDIR}/vlakern COMPONENT Runtime)
endif()
install(TARGETS installed_core LIBRARY DESTINATION ${VLAKERN_INSTALL_CMODDIR}/vlakern COMPONENT Runtime)
install(DIRECTORY bindings/vlakern scripts/vlakern DESTINATION ${VLAKERN_INSTALL_LMODDIR} COMPONENT Runtime
        FILES_MATCHING PATTERN *.lua)
install(PROGRAMS scripts/main.lua TYPE BIN RENAME vlakern COMPONENT Runtime)

file(GLOB public_headers CONFIGURE_DEPENDS runtime/vlakern*.h)
install(FILES ${public_headers} TYPE INCLUDE COMPONENT Development)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/vlakern)
install(EXPORT vlakern NAMESPACE vlakern:: FILE vlakernConfig.cmake DESTINATION ${package_folder} COMPONENT Development)
write_basic_package_version_file(vlakernConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/vlakernConfigVersion.cmake DESTINATION ${package_folder} COMPONENT Development)
