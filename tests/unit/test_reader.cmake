# The test reads the table that a rank writes.
target_sources(test_reader PRIVATE "${PROJECT_SOURCE_DIR}/src/rank/loader/modules.c")
