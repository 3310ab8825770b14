# The checks are compiled into the back ends, not into a module that tests link.
target_sources(test_usage PRIVATE "${PROJECT_SOURCE_DIR}/src/strict/tracking/spans.c")
