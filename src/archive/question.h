/* How `mpiguard status` puts a question to monitors. Monitor or offline.

   A question is a subfolder of mpiguard-status-<uid>, which is in /dev/shm for the monitors of one
   host, and beside the report folders for those of all hosts. Its name is "<token>.list",
   "<token>.look.<job>" or "<token>.stacks.<job>". Each monitor answers with a file in it: its job
   info or its snapshot. The command then removes the subfolder. */
#pragma once

#include "archive/store.h"

#include <stdio.h>
#include <unistd.h>

#define MG_QUESTION_LIST "list"
#define MG_QUESTION_LOOK "look"
#define MG_QUESTION_STACKS "stacks"

static inline struct mg_store mg_question_folder(const char *directory)
{
    char name[32];
    snprintf(name, sizeof name, "mpiguard-status-%u", geteuid());
    return mg_store_at(directory, name);
}
