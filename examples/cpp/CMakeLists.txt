cmake_minimum_required(VERSION 3.20)
project(emulator LANGUAGES CXX)

# A project elsewhere would name its own copy here, or use FetchContent.
add_subdirectory(../.. wavelift)

add_executable(emulator emulator.cpp)
target_compile_features(emulator PRIVATE cxx_std_17)
target_link_libraries(emulator PRIVATE wavelift::wavelift)

enable_testing()
add_test(NAME emulator COMMAND emulator)
if(WIN32)
    set_tests_properties(emulator PROPERTIES WORKING_DIRECTORY "$<TARGET_FILE_DIR:wavelift::wavelift>")
endif()
