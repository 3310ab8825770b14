target_link_libraries(mg_archive PUBLIC Threads::Threads)
