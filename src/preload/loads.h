/* Learns of each module that is loaded, and has its imports redirected. Application thread. */
#pragma once

/* For the front library's constructor. */
void mg_loads_start(void);

/* For a plug-in that is about to be searched by dlsym, in case it was loaded unnoticed. */
void mg_loads_catch_up(void *handle);
