# The command is a program, not a module that tests link.
target_sources(test_progress PRIVATE "${PROJECT_SOURCE_DIR}/src/cli/progress.c")
