/* What the tests of the hang analysis share: a job in the making, and assertions on its verdict. */
#pragma once

#include "unit.h"

#include "calls/calls.h"
#include "calls/predefined.h"
#include "hang_detect/hang_detect.h"
#include "job_builder.h"

#define WORLD MG_COMM_ID_WORLD
#define HANG_TEST(name) cmocka_unit_test_teardown(name, hang_tear_down)
#define MEMBERS(...) (const int32_t[]){ __VA_ARGS__ }, sizeof((int32_t[]){ __VA_ARGS__ }) / 4

extern struct mg_job *job;
extern struct mg_findings findings;

/* Replaces `job`. */
void start_job(int32_t world_size);
int hang_tear_down(void **state);

/* A line of "app.c". */
uint64_t line(uint32_t number);

/* Analyses the job into `findings`, and returns the verdict as one text: for each finding
   "deadlock culprits=2 victims=0-1,3: summary", then a line for each site and each note. It is
   empty for a healthy job. */
const char *verdict(void);

#define assert_verdict(part) assert_contains(verdict(), part)
#define assert_healthy() assert_string_equal(verdict(), "")
