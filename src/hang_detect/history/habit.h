/* Whether a rank's past would be more usual with one step more or one step less. Monitor or
   offline.

   Programs repeat themselves, and their ranks resemble each other. So a stretch of steps is usual
   if it has a precedent: the same steps at another time, or in another rank. The longer the two
   agree on both sides of a place, the more the precedent says about it. */
#pragma once

#include "hang_detect/history/scene.h"

enum mg_habit_fit { MG_FIT_NOT, MG_FIT_PERHAPS, MG_FIT_SURELY };

/* The step that the caller looks for in precedents. */
struct mg_wanted {
    enum mg_habit_fit (*fit)(const struct mg_wanted *wanted, const struct mg_past *past,
                             uint32_t index);
};

struct mg_habit {
    int gain;                   /* how much better the best precedent is than that of the past */
    const struct mg_past *past; /* that has it; null if there is none */
    uint32_t index;             /* there, of the step that the rank would have made */
    uint32_t times;             /* how often in a row the rank itself had done so before */
    bool resumes;               /* after the place, the rank went on as a precedent does */
};

/* The scale of all evidence: about twice the binary logarithm of 1 + count, for up to a trail's
   length. Each further step of agreement says less than the one before. */
static inline int mg_habit_worth(uint32_t count)
{
    return 63 - __builtin_clzll((count + UINT64_C(1)) * (count + UINT64_C(1)));
}

/* For a past with a wanted step put in before `index`. With a null `wanted`, for one without its
   step at `index`. `partner` is the rank whose past is the likeliest to have a precedent.
   `doubt` is taken off the gain. */
struct mg_habit mg_habit_weigh(struct mg_scene *scene, const struct mg_past *past,
                               const struct mg_past *partner, uint32_t index,
                               const struct mg_wanted *wanted, int doubt);
