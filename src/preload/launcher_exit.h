/* Lets the report be written before Open MPI's launcher leaves its ranks behind. Application
   thread.

   mpirun exits at once at a second signal, and timeout(1) sends two. Whatever runs next would find
   no report yet, and a scheduler would kill the monitor when the batch script ends.

   After a first signal it passes on no output from other hosts. Their monitors then leave the
   verdict in the report folder, and it is printed from there. */
#pragma once

/* Call it as Open MPI's launcher starts. */
void mg_launcher_exit_follow(void);
