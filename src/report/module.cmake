# Embeds the page's style and scripts in the command, so that a report needs no other file.

# Writes report/<name>.inc, the bytes of the given files as a C initialiser.
function(mg_embed_page_files name)
    set(bytes "")
    foreach(file IN LISTS ARGN)
        set(path "${CMAKE_CURRENT_SOURCE_DIR}/report/page/${file}")
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
        file(READ "${path}" digits HEX)
        string(REGEX REPLACE "(..)" "0x\\1," digits "${digits}")
        string(APPEND bytes "${digits}\n")
    endforeach()
    file(CONFIGURE OUTPUT "${MG_GENERATED_DIR}/report/${name}.inc" CONTENT "${bytes}")
endfunction()

mg_embed_page_files(page_style page.css)
mg_embed_page_files(page_script common.js verdict.js wait_graph.js rank_map.js stacks.js calls.js
                    memory.js timeline.js page.js)

# excerpts.c reads a binary's build id.
target_link_libraries(mg_report PRIVATE PkgConfig::ELFUTILS)
target_link_libraries(mg_report PUBLIC PkgConfig::JANSSON)
