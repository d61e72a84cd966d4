# What goes into the Python package: libglia, and the headers that the shim is compiled against,
# which are those of src/api/ that export something, and whatever they include.
# Outside a wheel's build, only `cmake --install --component python` installs it.
set(native glia/_native)
set(component COMPONENT python)
if(NOT SKBUILD)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()

# Its name has no version, since a wheel cannot hold symbolic links.
add_library(glia_python SHARED ${objects})
target_link_libraries(glia_python PRIVATE glia_options)
set_target_properties(glia_python PROPERTIES OUTPUT_NAME glia LIBRARY_OUTPUT_DIRECTORY python)
install(TARGETS glia_python LIBRARY DESTINATION ${native} ${component})
install(DIRECTORY include/ DESTINATION ${native}/include ${component})

file(GLOB api_headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/src" src/api/*.h)
set(pending "")
foreach(header ${api_headers})
  file(STRINGS src/${header} exports REGEX "^GLIA_API ")
  if(exports)
    list(APPEND pending ${header})
  endif()
endforeach()

set(shipped "")
while(pending)
  list(POP_FRONT pending header)
  if(header IN_LIST shipped OR NOT EXISTS "${PROJECT_SOURCE_DIR}/src/${header}")
    continue()
  endif()
  list(APPEND shipped ${header})
  get_filename_component(folder ${header} DIRECTORY)
  install(FILES src/${header} DESTINATION ${native}/include/${folder} ${component})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/${header})
  file(STRINGS src/${header} includes REGEX "^#include \"")
  list(TRANSFORM includes REPLACE "^#include \"([^\"]+)\".*" "\\1")
  list(APPEND pending ${includes})
endwhile()
