/* The MPI libraries that mpiguard knows, by the names of their files. Any context. */
#pragma once

/* Libraries that share a binary interface have one back end. */
enum mg_family {
    MG_FAMILY_UNKNOWN,
    MG_FAMILY_STANDARD,
    MG_FAMILY_OPEN_MPI,
    MG_FAMILY_MPICH,
    MG_FAMILIES
};

/* Each list ends with null. */
struct mg_mpi_family {
    const char *title;
    const char *back_end;
    const char *prefixes[12];      /* with which the names of its libraries begin */
    const char *libraries[5];      /* to try, in order to load it */
    const char *launcher_words[4]; /* in what its launcher prints for --version */
};

extern const struct mg_mpi_family mg_mpi_families[MG_FAMILIES];

/* The family of a library that `text` names anywhere, as a path or the output of ldd does. */
enum mg_family mg_mpi_family_of_library(const char *text);

enum mg_family mg_mpi_family_of_launcher(const char *version_text);
