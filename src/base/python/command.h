/* Understands the command line of a Python interpreter. Monitor, offline or application thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether a path is that of the interpreter's own executable, going by its name. */
bool mg_python_is_command(const char *path);

/* The script or the module that these arguments run, also through `-m mpi4py`. Null for code from
   `-c` or from standard input. The arguments are as in /proc/PID/cmdline. */
const char *mg_python_command_target(const char *arguments, size_t bytes);

/* If `program` is an interpreter, replaces it with the script or the module that `pid` runs. */
void mg_python_name_program(int32_t pid, char *program, size_t program_bytes);
