# For the checksum in a debug link. elfutils needs it anyway.
find_package(ZLIB REQUIRED)
target_link_libraries(mg_inspect PUBLIC ZLIB::ZLIB)
target_link_libraries(mg_inspect PUBLIC PkgConfig::ELFUTILS ${MG_LIBIBERTY})
