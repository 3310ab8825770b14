/* The checks of `mpiguard doctor`. Offline. */
#pragma once

#include "base/arena.h"
#include "base/mpi_family.h"
#include "base/options.h"
#include "cli/installation.h"

#include <stdbool.h>

enum mg_doctor_grade {
    MG_DOCTOR_OK,
    MG_DOCTOR_WARN, /* mpiguard works, but will say less */
    MG_DOCTOR_FAIL,
    MG_DOCTOR_GRADES
};

struct mg_doctor {
    struct mg_arena arena;
    struct mg_installation installation;
    struct mg_options options;
    const char *launcher; /* from --launcher, or null */
    const char *topic;    /* of the check in progress */
    unsigned counts[MG_DOCTOR_GRADES];
};

/* Prints a result. A warning or a failure has a remedy, which says what the user can do. */
void mg_doctor_say(struct mg_doctor *doctor, enum mg_doctor_grade grade, const char *remedy,
                   const char *format, ...) MG_PRINTF(4, 5);

#define mg_doctor_pass(doctor, ...) mg_doctor_say(doctor, MG_DOCTOR_OK, NULL, __VA_ARGS__)
#define mg_doctor_warn(doctor, ...) mg_doctor_say(doctor, MG_DOCTOR_WARN, __VA_ARGS__)
#define mg_doctor_fail(doctor, ...) mg_doctor_say(doctor, MG_DOCTOR_FAIL, __VA_ARGS__)

/* Prints the last lines of a command's output under the latest result. */
void mg_doctor_quote(const char *output);

/* Returns all that a command prints. It gets SIGTERM after `limit_s`, and SIGKILL if need be. */
const char *mg_doctor_capture(struct mg_doctor *doctor, const char *const *command,
                              unsigned limit_s);

/* The family whose library or launcher `text` names, or null. */
const struct mg_mpi_family *mg_doctor_family(const char *text, bool of_launcher);

/* Complains and returns false if the family's back end is not installed. */
bool mg_doctor_require_back_end(struct mg_doctor *doctor, const struct mg_mpi_family *family);

/* Returns false if no job could be guarded. */
bool mg_doctor_check_installation(struct mg_doctor *doctor);
void mg_doctor_check_host(struct mg_doctor *doctor);
void mg_doctor_check_program(struct mg_doctor *doctor, const char *program);

/* The interpreter that runs `path`, which may be that file itself. Null unless it is Python. */
const char *mg_doctor_python_of(struct mg_arena *arena, const char *path);
void mg_doctor_check_python(struct mg_doctor *doctor, const char *path, const char *python);

void mg_doctor_check_launcher_of(struct mg_doctor *doctor, const char *program,
                                 const struct mg_mpi_family *family);

/* Runs a deadlock under `launcher`, which may hold flags, or under each one on PATH if that is
   null. A null `mpi_library` means the one that goes with the launcher. */
void mg_doctor_check_jobs(struct mg_doctor *doctor, const char *launcher, const char *mpi_library);

/* A rank of that job prints this once MPI has started. */
#define MG_DOCTOR_RANK_STARTED "doctor-rank: started "
