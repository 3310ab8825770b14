# The compiler's unwinder is linked in privately, so that it cannot meet the program's own copy.
target_link_options(mg_crash INTERFACE -static-libgcc)
target_include_directories(mg_crash PRIVATE ${LIBUNWIND_INCLUDE_DIRS})
