/* Call paths: from where the program reached an MPI call. Any context.

   A `site` in a record is a bare return address, or names a frame of this table. That frame is the
   innermost of a path, and each frame names its caller. Paths share their outer frames, and equal
   paths of one rank are equal sites. A frame never changes once a site names it.

   A path starts at the program's call, so it has no frame of a Fortran binding or of another PMPI
   tool. It ends at `main` or at a thread's start routine, unless it is cut. A frame that recursion
   repeats is there only once, at its innermost place. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MG_PATHS_FRAMES = 8192,
    MG_PATH_DEPTH = 64, /* no path has more frames */
};

/* The first two entries of the table are no frames. As a caller, they say how a path ends. */
enum {
    MG_PATH_WHOLE, /* this is the outermost frame */
    MG_PATH_CUT,   /* it has callers, which are not known */
    MG_PATH_FIRST_FRAME
};

/* Frames are only appended, and each is complete before a site names it. */
struct mg_paths {
    uint64_t addresses[MG_PATHS_FRAMES]; /* a return address, or a frame of Python */
    uint16_t callers[MG_PATHS_FRAMES];   /* always less than the frame's own index */
};

/* A path is this plus the index of its innermost frame. No address comes near it. */
#define MG_SITE_PATH (UINT64_C(1) << 62)

static inline bool mg_site_is_path(uint64_t site)
{
    return site - MG_SITE_PATH < MG_PATHS_FRAMES;
}

/* The innermost frame of any site. */
static inline uint64_t mg_site_address(const struct mg_paths *paths, uint64_t site)
{
    return mg_site_is_path(site) ? paths->addresses[site - MG_SITE_PATH] : site;
}

/* The site without its innermost frame, or 0 if no caller is known. Following it always comes to an
   end, whatever the table holds. */
static inline uint64_t mg_site_caller(const struct mg_paths *paths, uint64_t site)
{
    uint64_t caller = mg_site_is_path(site) ? paths->callers[site - MG_SITE_PATH] : MG_PATH_CUT;

    return caller >= MG_PATH_FIRST_FRAME && MG_SITE_PATH + caller < site ? MG_SITE_PATH + caller
                                                                         : 0;
}
