# The job tests draw the timeline of a job that is too large to run.
add_executable(write_slow_job EXCLUDE_FROM_ALL programs/pace/write_slow_job.c)
target_link_libraries(write_slow_job PRIVATE mg_test_helpers)
add_dependencies(unit_tests write_slow_job)
