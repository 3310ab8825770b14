# The job tests draw the page of a job that is too large to run.
add_executable(write_large_job EXCLUDE_FROM_ALL programs/report/write_large_job.c)
target_link_libraries(write_large_job PRIVATE mg_test_helpers)
add_dependencies(unit_tests write_large_job)
