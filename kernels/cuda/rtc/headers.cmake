# Writes the headers that NVRTC is given from memory into a file for program.cu, so that nothing need be installed.
file(GLOB rtc_headers CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cuh ${PROJECT_SOURCE_DIR}/kernels/scalar.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rtc_headers})
set(embedded "")
foreach(path IN LISTS rtc_headers)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND embedded "{\"${name}\", R\"header(${text})header\"},\n")
endforeach()
string(MD5 embedded_hash "${embedded}")
file(CONFIGURE OUTPUT embedded_headers.inc @ONLY CONTENT
     "constexpr char EMBEDDED_HASH[] = \"@embedded_hash@\";\nconstexpr header EMBEDDED_HEADERS[] = {\n@embedded@};\n")
include_directories(${CMAKE_CURRENT_BINARY_DIR})
