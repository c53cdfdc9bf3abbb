# add_weft_library(NAME FROM file.weft ...) compiles a pipeline to a static library and NAME.h.
# add_weft_runtime(NAME ...) makes a runtime for several to share. docs/guide/build-systems.md has the
# options, which are those of add_halide_library where they apply.
include_guard(GLOBAL)
cmake_policy(VERSION 3.20...3.25)

# Sets `result` to the targets, with the defaults, the word `cmake` and the features filled in.
function(_weft_targets result targets features)
  if(NOT targets)
    set(targets ${Weft_TARGET})
  endif()
  if(NOT targets AND CMAKE_CROSSCOMPILING)
    set(targets cmake)
  elseif(NOT targets)
    set(targets host)
  endif()
  string(REPLACE "," ";" targets "${targets}")
  if(targets MATCHES "(^|;)cmake")
    if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
      list(TRANSFORM targets REPLACE "^cmake" "x86-64-linux")
    elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
      list(TRANSFORM targets REPLACE "^cmake" "arm-64-linux")
    else()
      message(FATAL_ERROR "Weft makes code for Linux on x86_64 and aarch64, "
        "not for ${CMAKE_SYSTEM_NAME} on '${CMAKE_SYSTEM_PROCESSOR}'")
    endif()
  endif()
  foreach(feature IN LISTS features)
    list(TRANSFORM targets APPEND "-${feature}")
  endforeach()
  set(${result} "${targets}" PARENT_SCOPE)
endfunction()

# A library with no sources to compile must be told which toolchain archives it.
function(_weft_add_static_library name)
  add_library(${name} STATIC ${ARGN})
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(language CXX)
  if("C" IN_LIST languages)
    set(language C)
  endif()
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language} POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(${name} INTERFACE "$<BUILD_INTERFACE:Weft::Runtime>" pthread dl)
endfunction()

function(add_weft_runtime name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "TARGETS")
  if(ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "add_weft_runtime(${name}): unknown arguments ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  _weft_targets(targets "${ARG_TARGETS}" "")
  list(GET targets 0 target) # The runtime depends on the architecture alone.
  set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.o")
  add_custom_command(
    OUTPUT "${object}"
    COMMAND Weft::weft -r ${name} -o "${CMAKE_CURRENT_BINARY_DIR}" -e object "target=${target}"
    DEPENDS "$<TARGET_FILE:Weft::weft>"
    VERBATIM)
  _weft_add_static_library(${name} "${object}")
endfunction()

function(add_weft_library name)
  # Each of these takes a variable, which receives the paths of that output.
  set(extras ASSEMBLY BITCODE DEVICE_CODE LLVM_ASSEMBLY REGISTRATION SCHEDULE STMT STMT_HTML
    CONCEPTUAL_STMT CONCEPTUAL_STMT_HTML)
  set(suffixes .s .bc .device_code .ll .registration.cpp .schedule .stmt .stmt.html
    .conceptual.stmt .conceptual.stmt.html)
  set(unsupported C_BACKEND GRADIENT_DESCENT NAMESPACE PLUGINS COMPILER_LOG FEATURIZATION
    FUNCTION_INFO_HEADER PYTHON_EXTENSION PYTORCH_WRAPPER)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "${unsupported}"
    "FROM;GENERATOR;FUNCTION_NAME;USE_RUNTIME;AUTOSCHEDULER;SCHEDULE_FILE;HEADER;${extras}"
    "TARGETS;FEATURES;PARAMS;INCLUDE_DIRECTORIES;DEPENDS")
  foreach(option IN LISTS unsupported)
    if(ARG_${option})
      message(FATAL_ERROR "add_weft_library(${name}): Halide's option ${option} is not supported")
    endif()
  endforeach()
  if(ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "add_weft_library(${name}): unknown arguments ${ARG_UNPARSED_ARGUMENTS}")
  elseif(NOT ARG_FROM)
    message(FATAL_ERROR "add_weft_library(${name}) needs FROM and a .weft file")
  endif()

  _weft_targets(targets "${ARG_TARGETS}" "${ARG_FEATURES}")
  if(NOT targets MATCHES "no_runtime")
    if(NOT ARG_USE_RUNTIME)
      set(ARG_USE_RUNTIME ${name}.runtime)
      add_weft_runtime(${ARG_USE_RUNTIME} TARGETS ${targets})
    endif()
    list(TRANSFORM targets APPEND "-no_runtime")
  endif()
  list(JOIN targets "," target_list)
  if(NOT ARG_FUNCTION_NAME)
    string(MAKE_C_IDENTIFIER ${name} ARG_FUNCTION_NAME)
  endif()

  cmake_path(ABSOLUTE_PATH ARG_FROM NORMALIZE)
  set(flags -n ${name} -f ${ARG_FUNCTION_NAME} "target=${target_list}")
  if(ARG_GENERATOR)
    list(APPEND flags -g ${ARG_GENERATOR})
  endif()
  if(ARG_AUTOSCHEDULER)
    string(REGEX REPLACE "^.*::" "" autoscheduler ${ARG_AUTOSCHEDULER})
    list(APPEND flags autoscheduler=${autoscheduler})
  endif()
  if(ARG_SCHEDULE_FILE)
    cmake_path(ABSOLUTE_PATH ARG_SCHEDULE_FILE NORMALIZE)
    list(APPEND flags --schedule "${ARG_SCHEDULE_FILE}")
  endif()
  foreach(folder IN LISTS ARG_INCLUDE_DIRECTORIES)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    list(APPEND flags -I "${folder}")
  endforeach()

  set(stem "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  set(kinds "object,c_header")
  set(outputs "${stem}.o" "${stem}.h")
  foreach(extra suffix IN ZIP_LISTS extras suffixes)
    if(NOT ARG_${extra})
      continue()
    endif()
    set(paths "${stem}${suffix}")
    if(target_list MATCHES "," AND NOT extra STREQUAL "REGISTRATION")
      list(TRANSFORM targets PREPEND "${stem}-" OUTPUT_VARIABLE paths)
      list(TRANSFORM paths APPEND "${suffix}")
    endif()
    string(TOLOWER ",${extra}" kind)
    string(APPEND kinds ${kind})
    list(APPEND outputs ${paths})
    set(${ARG_${extra}} "${paths}" PARENT_SCOPE)
  endforeach()
  if(ARG_HEADER)
    set(${ARG_HEADER} "${stem}.h" PARENT_SCOPE)
  endif()

  # The paths are relative, so that the depfile need not spell the build folder's name.
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND Weft::weft "${ARG_FROM}" -e ${kinds} --depfile ${name}.d ${flags} ${ARG_PARAMS}
    DEPENDS "${ARG_FROM}" "$<TARGET_FILE:Weft::weft>" ${ARG_SCHEDULE_FILE} ${ARG_DEPENDS}
    DEPFILE "${stem}.d"
    COMMENT "Compiling the pipeline ${name}"
    VERBATIM)
  _weft_add_static_library(${name} "${stem}.o" "${stem}.h")
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>")
  target_link_libraries(${name} INTERFACE ${ARG_USE_RUNTIME})
endfunction()
