/* Hears an MPI library give up inside MPI_Init. Application thread. */
#ifndef MG_CRASH_PMI_ABORT_H
#define MG_CRASH_PMI_ABORT_H

#include <link.h>

/* Listens to one of MPI's modules, if the launcher speaks PMI over a descriptor. */
void mg_pmi_abort_listen(const struct dl_phdr_info *info);

/* Leaves the modules as they were. */
void mg_pmi_abort_stop(void);

#endif
