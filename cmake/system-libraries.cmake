# What Rust's standard library links to, and so what a program on the static library must.
if(WIN32)
    set(wavelift_system_libraries advapi32 bcrypt dbghelp ntdll userenv ws2_32)
else()
    set(wavelift_system_libraries pthread m ${CMAKE_DL_LIBS})
endif()
