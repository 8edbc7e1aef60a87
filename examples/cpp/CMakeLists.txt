cmake_minimum_required(VERSION 3.21)
project(examples LANGUAGES CXX)

if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/../../Cargo.toml")
    # In a checkout, Cargo builds the library. A project elsewhere would name its own copy here, or use FetchContent.
    add_subdirectory(../.. wavelift)
else()
    # In a release archive it is built already. A project elsewhere would put the archive in CMAKE_PREFIX_PATH.
    find_package(wavelift 0.1 REQUIRED HINTS ../..)
endif()
enable_testing()

function(add_example name source)
    add_executable(${name} ${source})
    target_compile_features(${name} PRIVATE cxx_std_17)
    target_link_libraries(${name} PRIVATE wavelift::wavelift)
    if(WIN32 AND WAVELIFT_SHARED)
        add_custom_command(TARGET ${name} POST_BUILD
            COMMAND "${CMAKE_COMMAND}" -E copy_if_different $<TARGET_RUNTIME_DLLS:${name}> $<TARGET_FILE_DIR:${name}>
            COMMAND_EXPAND_LISTS)
    endif()
endfunction()

add_example(emulator emulator.cpp)
add_test(NAME emulator COMMAND emulator)

find_package(Vulkan)
if(NOT Vulkan_FOUND OR (DEFINED WAVELIFT_DEVICE AND NOT WAVELIFT_DEVICE))
    message(STATUS "The renderer is left out: it needs Vulkan's headers and loader, and WAVELIFT_DEVICE")
    return()
endif()
add_example(renderer renderer/main.cpp)
target_link_libraries(renderer PRIVATE Vulkan::Vulkan)
add_test(NAME renderer COMMAND renderer frame.ppm)
# With these off, the geometry shader takes a compute pass, and modules check their own bounds.
add_test(NAME renderer_with_less COMMAND renderer frame-with-less.ppm meshShader robustBufferAccess shaderInt64)
set_tests_properties(renderer renderer_with_less PROPERTIES FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)")
