/* The verbs of the command, and what they share. Offline.

   A verb gets its own name as argv[0], answers --help itself, and returns the exit status. */
#pragma once

#include "base/compiler.h"
#include "base/options.h"

#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>

enum mg_exit_status {
    MG_EXIT_OK = 0,
    MG_EXIT_FOUND = 1,    /* an unresolved error, or a failed check */
    MG_EXIT_UNUSABLE = 2, /* a mistake in the arguments, the variables or the input */
};

int mg_cli_run(int argc, char **argv);
int mg_cli_report(int argc, char **argv);
int mg_cli_list(int argc, char **argv);
int mg_cli_status(int argc, char **argv);
int mg_cli_doctor(int argc, char **argv);
int mg_cli_doctor_rank(int argc, char **argv);
int mg_cli_options(int argc, char **argv);

/* Not a verb: CRIU runs the command with no argument, and names its `action` in a variable. */
int mg_cli_criu_hook(const char *action);

/* getopt_long, but it explains an unknown flag or a missing value itself, with the nearest valid
   spelling, and then returns '?'. Begin `letters` with '+' to stop at the first operand. */
int mg_cli_next_flag(int argc, char **argv, const char *letters, const struct option *flags);

/* Says what is wrong with a verb's arguments and where help is. Returns MG_EXIT_UNUSABLE. */
int mg_cli_refuse(const char *verb, const char *format, ...) MG_PRINTF(2, 3);

/* Reads the MPIGUARD_* variables. Returns false after explaining each mistake. */
bool mg_cli_read_options(struct mg_options *options);

bool mg_cli_is_directory(const char *path);

/* True on a terminal that can show colour, unless NO_COLOR is set. */
bool mg_cli_wants_colour(FILE *out);
