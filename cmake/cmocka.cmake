# The target `cmocka`: the system's library, or else the distribution's package unpacked into the
# build folder, which needs no root and serves cross builds too.
set(unpacked "${PROJECT_BINARY_DIR}/cmocka")
find_library(CMOCKA_LIBRARY cmocka)
if(NOT CMOCKA_LIBRARY)
  string(REPLACE "x86_64" "amd64" architecture ${CMAKE_SYSTEM_PROCESSOR})
  string(REPLACE "aarch64" "arm64" architecture ${architecture})
  execute_process(COMMAND sh "${PROJECT_SOURCE_DIR}/tools/unpack-cmocka.sh" ${architecture}
    "${unpacked}")
  find_library(CMOCKA_LIBRARY cmocka HINTS "${unpacked}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
endif()
find_path(CMOCKA_INCLUDE_DIR cmocka.h HINTS "${unpacked}/usr/include")
if(NOT CMOCKA_LIBRARY OR NOT CMOCKA_INCLUDE_DIR)
  message(FATAL_ERROR "The C tests need cmocka for ${CMAKE_SYSTEM_PROCESSOR}. Install it "
    "(libcmocka-dev, libcmocka-devel, or cmocka from conda-forge) and, if it is in an unusual "
    "place, name its prefix in the environment variable CMAKE_PREFIX_PATH.")
endif()

add_library(cmocka INTERFACE)
target_include_directories(cmocka SYSTEM INTERFACE "${CMOCKA_INCLUDE_DIR}")
target_link_libraries(cmocka INTERFACE "${CMOCKA_LIBRARY}")
