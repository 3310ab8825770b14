# Before glibc 2.34, timer_create is in a library of its own.
target_link_libraries(mg_monitor PUBLIC rt)
