# Each file is a libFuzzer program of the same name; `make fuzz` runs them all.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_custom_target(fuzzers)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE glia_static)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()

target_sources(fuzz_program_file PRIVATE ../c/support/calls.c ../c/support/programs.c)
target_include_directories(fuzz_program_file PRIVATE ../c)
