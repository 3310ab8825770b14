/* Decides whether a refused allocation caused the rank's death. Signal handler. */
#pragma once

#include "record/death.h"
#include "record/memory.h"

/* Whether the rank evidently went on, and died of something else. For one caller at a time. */
bool mg_aftermath_is_unrelated(const struct mg_refusal *refusal, const struct mg_death *death,
                               int error_number);
