/* The process that watches one job's ranks on one host. Only a rank starts it. */
#ifndef MG_MONITOR_MONITOR_H
#define MG_MONITOR_MONITOR_H

/* The hidden verb `mpiguard monitor`; `argv[0]` is "monitor". It reads the MPIGUARD_* variables
   itself and warns of mistakes in them, so the caller must not refuse those. */
int mg_monitor_main(int argc, char **argv);

#endif
