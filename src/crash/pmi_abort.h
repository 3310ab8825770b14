/* Hears an MPI library give up inside MPI_Init. Application thread. */
#pragma once

/* Listens to the MPI library, if the launcher speaks PMI over a descriptor. */
void mg_pmi_abort_listen(void);

/* Leaves the modules as they were. */
void mg_pmi_abort_stop(void);
