# Cross-compiles for AArch64 and runs the tests under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)

find_program(GLIA_CROSS_GCC aarch64-linux-gnu-gcc)
find_program(GLIA_QEMU qemu-aarch64)
if(NOT GLIA_CROSS_GCC OR NOT GLIA_QEMU)
  message(FATAL_ERROR "The AArch64 tests need the packages gcc-aarch64-linux-gnu and qemu-user.")
endif()
set(CMAKE_C_COMPILER "${GLIA_CROSS_GCC}")
set(CMAKE_CROSSCOMPILING_EMULATOR "${GLIA_QEMU}" -L /usr/aarch64-linux-gnu)
