/* Decides whether a refused allocation caused the rank's death. Signal handler. */
#pragma once

#include "record/death.h"
#include "record/memory.h"

/* Returns MG_REFUSAL_PASSED_OVER, MG_REFUSAL_UNCHECKED or 0. For one caller at a time. */
uint32_t mg_aftermath_review(const struct mg_refusal *refusal, const struct mg_death *death,
                             int error_number);
