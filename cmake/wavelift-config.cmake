# The CMake package of a release archive. It gives wavelift::static and wavelift::shared, and wavelift::wavelift for
# the one that WAVELIFT_SHARED chooses, or else BUILD_SHARED_LIBS.
if(TARGET wavelift::wavelift)
    return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/system-libraries.cmake")
get_filename_component(wavelift_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(wavelift::static STATIC IMPORTED)
set_target_properties(wavelift::static PROPERTIES
    IMPORTED_LOCATION "${wavelift_root}/lib/${CMAKE_STATIC_LIBRARY_PREFIX}wavelift${CMAKE_STATIC_LIBRARY_SUFFIX}"
    INTERFACE_INCLUDE_DIRECTORIES "${wavelift_root}/include"
    INTERFACE_LINK_LIBRARIES "${wavelift_system_libraries}")

add_library(wavelift::shared SHARED IMPORTED)
set_target_properties(wavelift::shared PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${wavelift_root}/include")
if(WIN32)
    set_target_properties(wavelift::shared PROPERTIES
        IMPORTED_LOCATION "${wavelift_root}/bin/wavelift.dll"
        IMPORTED_IMPLIB "${wavelift_root}/lib/${CMAKE_IMPORT_LIBRARY_PREFIX}wavelift.dll${CMAKE_STATIC_LIBRARY_SUFFIX}")
else()
    set_target_properties(wavelift::shared PROPERTIES
        IMPORTED_LOCATION "${wavelift_root}/lib/libwavelift${CMAKE_SHARED_LIBRARY_SUFFIX}")
endif()

add_library(wavelift::wavelift INTERFACE IMPORTED)
if(WAVELIFT_SHARED OR (BUILD_SHARED_LIBS AND NOT DEFINED WAVELIFT_SHARED))
    target_link_libraries(wavelift::wavelift INTERFACE wavelift::shared)
else()
    target_link_libraries(wavelift::wavelift INTERFACE wavelift::static)
endif()
