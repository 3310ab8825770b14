/* Replies to ranks' inquiries from the program's debug information. Monitor only. As in inspect.h,
   a child process does the work, under a time limit. */
#pragma once

#include "record/layout.h"

/* Keeps binaries and their debug information open from one inquiry to the next. */
struct mg_declarations;

/* Null without memory. The other two accept null. */
struct mg_declarations *mg_declarations_open(void);
void mg_declarations_close(struct mg_declarations *declarations);

/* Replies to the request in the record. `pid` is 0 if the rank cannot be observed. */
struct mg_inquiry_reply mg_declarations_reply(struct mg_declarations *declarations,
                                              const struct mg_record *record, int32_t pid);
