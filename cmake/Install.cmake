# The installed prefix, and packages of it.
#
# The library and the command find each other by relative paths, so a prefix can be moved. That is
# also why they always go to lib/ and bin/, never to lib64/ or a multiarch folder.

set(packaging "${PROJECT_SOURCE_DIR}/packaging")
get_property(back_ends GLOBAL PROPERTY MG_BACKEND_TARGETS)

install(TARGETS mpiguard RUNTIME DESTINATION bin)
install(TARGETS mpiguard_preload LIBRARY DESTINATION lib)
if(back_ends)
    install(TARGETS ${back_ends} LIBRARY DESTINATION lib/mpiguard)
endif()

# Back ends do not need this, but the command's libraries may be off the system's search path.
set_target_properties(mpiguard PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(DIRECTORY schema examples DESTINATION share/mpiguard)
install(DIRECTORY docs DESTINATION share/doc/mpiguard)
install(FILES LICENSE DESTINATION share/doc/mpiguard)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/mpiguard OPTIONAL)
install(FILES "${packaging}/completion.bash" DESTINATION share/bash-completion/completions
        RENAME mpiguard)

foreach(module IN ITEMS mpiguard mpiguard-always)
    configure_file("${packaging}/modulefile.in" "modulefiles/${module}/${PROJECT_VERSION}" @ONLY)
endforeach()
install(DIRECTORY "${PROJECT_BINARY_DIR}/modulefiles" DESTINATION share/mpiguard)

# The man pages are made from the command's own help, so a cross build has none.
if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(
        OUTPUT "${PROJECT_BINARY_DIR}/man/man1/mpiguard.1"
        COMMAND Python3::Interpreter -B "${packaging}/man_pages.py" "$<TARGET_FILE:mpiguard>"
                "${PROJECT_BINARY_DIR}/man"
        DEPENDS mpiguard "${packaging}/man_pages.py"
        COMMENT "Writing the man pages"
        VERBATIM)
    add_custom_target(man_pages ALL DEPENDS "${PROJECT_BINARY_DIR}/man/man1/mpiguard.1")
    install(DIRECTORY "${PROJECT_BINARY_DIR}/man" DESTINATION share)
endif()

set(CPACK_GENERATOR TGZ)
find_program(MG_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(MG_DPKG_SHLIBDEPS)
    list(APPEND CPACK_GENERATOR DEB)
endif()
find_program(MG_RPMBUILD rpmbuild)
if(MG_RPMBUILD)
    list(APPEND CPACK_GENERATOR RPM)
endif()
set(CPACK_PACKAGE_CONTACT "The mpiguard authors")
set(CPACK_PACKAGE_VENDOR "The mpiguard authors")
set(CPACK_PACKAGE_FILE_NAME "mpiguard-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_IGNORE_FILES "/\\.git/" "^${PROJECT_SOURCE_DIR}/build[^/]*/" "/__pycache__/")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Preload libmpiguard.so under Open MPI or MPICH, with no rebuild.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE BSD-3-Clause)
set(CPACK_RPM_PACKAGE_GROUP Development/Tools)
set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_DEBIAN_PACKAGE_DESCRIPTION}")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/share/bash-completion
    /usr/share/bash-completion/completions /usr/share/man /usr/share/man/man1 /usr/share/man/man7)

# On these systems the loader does not search /usr/lib unless its cache has the library.
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE "${packaging}/ldconfig.sh")
set(CPACK_RPM_POST_UNINSTALL_SCRIPT_FILE "${packaging}/ldconfig.sh")
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none")
include(CPack)
