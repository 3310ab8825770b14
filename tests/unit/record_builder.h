/* Writes records as a rank would, for the tests and fuzzers of what reads them. */
#pragma once

#include "record/layout.h"

/* The builder's one module lies here, and has a build id. */
#define MG_TEST_MODULE_PATH "/opt/solver/bin/solver"
enum { MG_TEST_MODULE_START = 0x400000, MG_TEST_MODULE_BYTES = 0x10000 };

/* A rank that has been through MPI_Init, with one thread and MPI_COMM_WORLD. Release with free. */
struct mg_record *mg_test_record_new(int32_t world_rank, int32_t world_size);

/* Enters the call in thread 0. The digests and site totals of a collective count `bytes`. */
void mg_test_record_enter(struct mg_record *record, struct mg_op op);
void mg_test_record_leave(struct mg_record *record);

/* On MPI_COMM_WORLD, from a return address at `offset` in the module. */
struct mg_op mg_test_record_op(enum mg_op_kind kind, unsigned call, uint64_t offset);
