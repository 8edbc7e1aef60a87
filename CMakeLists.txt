# Gives the target wavelift::wavelift to add_subdirectory and FetchContent. Cargo builds the library.
cmake_minimum_required(VERSION 3.20)
project(wavelift LANGUAGES C)

option(WAVELIFT_SHARED "Build wavelift as a shared library" ${BUILD_SHARED_LIBS})
option(WAVELIFT_DEVICE "Build the functions that fit a profile to a Vulkan device, which need the crate ash" ON)
option(WAVELIFT_CAPTURE "Build the functions that capture jobs, which need the job runner" ON)
set(WAVELIFT_CARGO_PROFILE release CACHE STRING "The Cargo profile that wavelift is built with: release or dev")
set(WAVELIFT_CARGO_TARGET "" CACHE STRING "Rust's name for the target, if it is not the one that rustc runs on")
set(WAVELIFT_CARGO_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo keeps what it builds")

find_program(WAVELIFT_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" "$ENV{USERPROFILE}/.cargo/bin")
if(NOT WAVELIFT_CARGO)
    message(FATAL_ERROR "wavelift is written in Rust, and cargo was not found. Install Rust, or set WAVELIFT_CARGO.")
endif()

set(folder "${WAVELIFT_CARGO_TARGET_DIR}")
set(target_flags "")
if(WAVELIFT_CARGO_TARGET)
    string(APPEND folder "/${WAVELIFT_CARGO_TARGET}")
    set(target_flags --target "${WAVELIFT_CARGO_TARGET}")
endif()
if(WAVELIFT_CARGO_PROFILE STREQUAL "dev")
    string(APPEND folder "/debug")
else()
    string(APPEND folder "/${WAVELIFT_CARGO_PROFILE}")
endif()

set(features ffi-core)
if(WAVELIFT_DEVICE)
    string(APPEND features ",device")
endif()
if(WAVELIFT_CAPTURE)
    string(APPEND features ",job")
endif()

set(rustc_flags "")
set(import_library "")
if(WAVELIFT_SHARED)
    set(crate_type cdylib)
    add_library(wavelift SHARED IMPORTED GLOBAL)
    if(WIN32)
        set(library "${folder}/wavelift.dll")
        set(import_library "${folder}/${CMAKE_IMPORT_LIBRARY_PREFIX}wavelift.dll${CMAKE_STATIC_LIBRARY_SUFFIX}")
        set_target_properties(wavelift PROPERTIES IMPORTED_IMPLIB "${import_library}")
    else()
        # Without a name of its own, programs would look for the library in this build folder.
        set(name "libwavelift${CMAKE_SHARED_LIBRARY_SUFFIX}")
        set(library "${folder}/${name}")
        if(APPLE)
            set(name "@rpath/${name}")
            set(rustc_flags "-Clink-arg=-Wl,-install_name,${name}")
        else()
            set(rustc_flags "-Clink-arg=-Wl,-soname,${name}")
        endif()
        set_target_properties(wavelift PROPERTIES IMPORTED_SONAME "${name}")
    endif()
else()
    set(crate_type staticlib)
    add_library(wavelift STATIC IMPORTED GLOBAL)
    set(library "${folder}/${CMAKE_STATIC_LIBRARY_PREFIX}wavelift${CMAKE_STATIC_LIBRARY_SUFFIX}")
    include(cmake/system-libraries.cmake)
    target_link_libraries(wavelift INTERFACE ${wavelift_system_libraries})
endif()

# This runs on every build, since only Cargo knows whether anything has changed.
add_custom_target(wavelift_cargo
    COMMAND "${WAVELIFT_CARGO}" rustc --lib --locked --no-default-features --features ${features} --crate-type ${crate_type}
        --profile "${WAVELIFT_CARGO_PROFILE}" --target-dir "${WAVELIFT_CARGO_TARGET_DIR}" ${target_flags} -- ${rustc_flags}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    BYPRODUCTS "${library}" ${import_library}
    USES_TERMINAL
    VERBATIM)
add_dependencies(wavelift wavelift_cargo)
set_target_properties(wavelift PROPERTIES IMPORTED_LOCATION "${library}")
target_include_directories(wavelift INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")
add_library(wavelift::wavelift ALIAS wavelift)
