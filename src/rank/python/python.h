/* The lines of Python that the calling thread is executing, as frames of record/python.h. Every
   function keeps errno.

   mpi4py releases the GIL around MPI calls. So these functions read only the calling thread's own
   state, and call nothing that needs the GIL. In doubt they give no frame. */
#pragma once

#include "base/compiler.h"
#include "record/python.h"

#include <stddef.h>

enum { MG_PYTHON_CALL_FRAMES = 32 };

/* Finds the interpreter, if the process has one. Cheap if nothing was loaded since the last time.
   Application thread, once the record is open. */
void mg_python_look(void);

/* For a thread that is making an MPI call: */

/* Whether a return address is in mpi4py, or in an interpreter whose frames can be read. */
MG_EXPORT bool mg_python_owns(uint64_t return_address);

/* A hash of the thread's stack, which differs whenever the result of mg_python_describe would. Call
   it first of the two, and only once mg_python_owns has been true for a frame of this stack. */
MG_EXPORT uint64_t mg_python_fingerprint(void);

/* Writes at most MG_PYTHON_CALL_FRAMES frames, innermost first, and returns their number. `whole`
   says whether the last is the outermost. */
MG_EXPORT size_t mg_python_describe(uint64_t *frames, size_t most, bool *whole);

/* Strict mode tells other ranks of a line in one word. The first function gives that word, or 0 for
   a native frame. The second gives its frame here, or 0 if this rank has met no line of that file.
   A function that it has not met is named "?". The word's upper 7 bits are 0. */
MG_EXPORT uint64_t mg_python_portable(uint64_t frame);
MG_EXPORT uint64_t mg_python_localise(uint64_t portable);

/* For any context, also in malloc and in a signal handler: */

/* `frames` holds the thread's `count` native frames, and has room for `most`. Puts the frames of
   Python in the place of the interpreter's, and returns the new count. */
size_t mg_python_splice(uint64_t *frames, size_t count, size_t most);

enum mg_python_fate {
    MG_PYTHON_FATE_UNKNOWN,
    MG_PYTHON_FATE_WENT_ON, /* the program has dealt with it */
    MG_PYTHON_FATE_RAISED,  /* a MemoryError is being handled, or nothing caught it */
};

/* What became of an allocation that was refused to the calling thread at the frame `refused_at`. */
enum mg_python_fate mg_python_refusal_fate(uint64_t refused_at);
