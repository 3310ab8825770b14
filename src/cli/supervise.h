/* Runs a command as a child that behaves as if it had taken this process's place. Offline. */
#pragma once

/* Passes signals on until the command has ended, gives the monitors that it left on this host time
   to finish, and returns its wait status. A command that cannot start is explained, and has the
   status that a shell would give. */
int mg_supervise_run(char *const *command);

/* Raises the signal that killed the command, if one did; otherwise returns its exit status. */
int mg_supervise_pass_status(int wait_status);
