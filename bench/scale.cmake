# The analysis of a million simulated ranks: `cmake --build build --target scale`.
add_executable(scale EXCLUDE_FROM_ALL "${CMAKE_CURRENT_LIST_DIR}/scale.c"
                                      "${CMAKE_CURRENT_LIST_DIR}/scale_shapes.c")
target_link_libraries(scale PRIVATE mg_verdict mg_report)
set_target_properties(scale PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")
