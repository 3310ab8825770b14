target_link_libraries(mg_pace PUBLIC m)
