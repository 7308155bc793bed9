# Builds kernel libraries under CMake 3.20 or later. docs/make.md is the manual.
#
#   kiln_add_library(NAME MANIFEST file [TARGETS target...] [TUNING file [PRUNE]] [COMPRESS] [FLAGS flag...])

include_guard(GLOBAL)

set(KILN_BIN "$ENV{KILN_BIN}" CACHE PATH "The folder of kernelkiln's binaries, where they are not on PATH")
set(KILN_TOOLCHAIN "$ENV{KILN_TOOLCHAIN}" CACHE FILEPATH "The toolchain file; without one, the compilers are detected")

function(kiln_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "PRUNE;COMPRESS" "MANIFEST;TUNING" "TARGETS;FLAGS")
  if(NOT arg_MANIFEST OR arg_UNPARSED_ARGUMENTS OR (arg_PRUNE AND NOT arg_TUNING))
    message(FATAL_ERROR "usage: kiln_add_library(NAME MANIFEST file [TARGETS target...] [TUNING file [PRUNE]] [COMPRESS] [FLAGS flag...])")
  endif()
  if(NOT CMAKE_C_COMPILER_LOADED)
    message(FATAL_ERROR "kiln_add_library generates C; add C to the languages of project()")
  endif()
  find_program(KILN_COMPILE_KERNEL compile-kernel HINTS "${KILN_BIN}" REQUIRED)
  cmake_path(GET KILN_COMPILE_KERNEL PARENT_PATH bin)
  find_package(Threads REQUIRED)

  set(out "${CMAKE_CURRENT_BINARY_DIR}/${name}.kiln")
  set(bundle "${out}/bundle")
  cmake_path(ABSOLUTE_PATH arg_MANIFEST NORMALIZE)
  list(TRANSFORM arg_TARGETS PREPEND --target=)
  set(toolchain "")
  set(tuning "")
  set(prune "")
  set(compress "")
  set(share_jobs "")
  if(KILN_TOOLCHAIN)
    set(toolchain --toolchain "${KILN_TOOLCHAIN}")
  endif()
  if(arg_TUNING)
    cmake_path(ABSOLUTE_PATH arg_TUNING NORMALIZE)
    set(tuning --tuning "${arg_TUNING}")
  endif()
  if(arg_PRUNE)
    set(bundle "${out}/pruned")
    set(prune COMMAND "${bin}/kiln" merge "${out}/bundle" --out "${bundle}" ${tuning} --prune)
  endif()
  if(arg_COMPRESS)
    set(compress --compress)
  endif()
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.28)
    set(share_jobs JOB_SERVER_AWARE TRUE)
  endif()

  # The first output is the depfile's target, and the only one that every run rewrites.
  add_custom_command(
    OUTPUT "${out}/bundle.sums" "${out}/include/${name}.h" "${out}/include/${name}.c" "${out}/images.o"
    COMMAND "${bin}/compile-kernel" "${arg_MANIFEST}" --out "${out}/bundle" --name ${name}
            ${arg_TARGETS} ${arg_FLAGS} ${toolchain} --cache "${out}/cache"
            --depfile "${out}/bundle.d" --depfile-missing directory --sums "${out}/bundle.sums"
    ${prune}
    COMMAND "${bin}/gen-header" "${bundle}" --out "${out}/include" ${tuning}
    COMMAND "${bin}/bin2obj" "${bundle}" --out "${out}/images.o" --arch ${CMAKE_SYSTEM_PROCESSOR} ${compress}
    DEPENDS "${arg_MANIFEST}" ${arg_TUNING} "${KILN_COMPILE_KERNEL}"
    DEPFILE "${out}/bundle.d"
    COMMENT "Compiling the kernels of ${name}"
    ${share_jobs}
    VERBATIM)

  add_library(${name} STATIC "${out}/bundle.sums" "${out}/include/${name}.c" "${out}/images.o")
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${name} PRIVATE -O2 -ffunction-sections -fdata-sections)
  target_include_directories(${name} PUBLIC "${out}/include")
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS} Threads::Threads $<$<BOOL:${arg_COMPRESS}>:zstd>)
endfunction()
